import hashlib
import json
import subprocess

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey
from support import assert_refused, flip_byte, sealrun

from sealrun.api import Refused, sign, status, verify
from sealrun.store import errors
from sealrun.store.addresses import digest_of
from sealrun.store.manifest import canonical


def make_key(folder, name):
    """As the manual says."""
    private, public = folder / f"{name}.pem", folder / f"{name}.pub"
    subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", private], check=True)
    subprocess.run(["openssl", "pkey", "-in", private, "-pubout", "-out", public], check=True)
    return private, public


def test_expect_takes_the_lock_id_or_the_capture_id_and_no_other(tiny, small):
    ours = status(tiny)
    for identity, code in ((ours.lock_id, 0), (ours.capture_id.upper(), 0), (status(small).lock_id, 1)):
        assert sealrun("verify", tiny, "--bytes-only", "--expect", identity).code == code
    for partial in (ours.capture_id[:8], ""):
        assert_refused(sealrun("verify", tiny, "--expect", partial), "64 hex digits")


def test_a_signature_is_checked_by_sealrun_and_by_securesystemslib_alone(tiny, copy_of, tmp_path):
    capture, (private, public), (_, stranger) = copy_of(tiny), make_key(tmp_path, "a"), make_key(tmp_path, "b")
    assert verify(capture, "bytes", key=public).exit_code == 1
    assert sealrun("sign", capture, "--key", private).code == 0
    assert status(capture).capture_id == status(tiny).capture_id
    assert verify(capture, "bytes", key=public).anchor == "signed with the given key"
    assert [verify(capture, "bytes", key=key).exit_code for key in (public, None, stranger)] == [0, 0, 1]

    (file,) = (capture / "signatures").iterdir()
    envelope = Envelope.from_dict(json.loads(file.read_bytes()))
    assert envelope.verify([SSlibKey.from_crypto(serialization.load_pem_public_key(public.read_bytes()))], 1)
    (subject,) = json.loads(envelope.payload)["subject"]
    assert subject["digest"]["sha256"] == hashlib.sha256((capture / subject["name"]).read_bytes()).hexdigest()

    flip_byte(file)
    assert verify(capture, "bytes").exit_code == 1
    file.unlink()
    assert verify(capture, "bytes", key=public).exit_code == 1


def test_a_signature_cannot_be_moved_to_another_capture_or_made_up(tiny, small, copy_of, tmp_path):
    ours, other, (private, public) = copy_of(tiny), copy_of(small, "other"), make_key(tmp_path, "a")
    name = f"{sign(ours, private)}.json"
    envelope = json.loads((ours / "signatures" / name).read_bytes())
    (ours / "signatures").rename(other / "signatures")
    assert [finding.check for finding in verify(other, "bytes", key=public).findings] == ["signature", "anchor"]
    envelope["signatures"][0]["sig"] = "A" * 86 + "=="
    (ours / "signatures").mkdir()
    (ours / "signatures" / f"{digest_of(canonical(envelope))}.json").write_bytes(canonical(envelope))
    assert verify(ours, "bytes", key=public).exit_code == 1


def test_an_encrypted_openssh_or_pem_key_signs_and_a_wrong_file_is_refused(tiny, copy_of, tmp_path):
    capture, key, forms = copy_of(tiny), Ed25519PrivateKey.generate(), serialization
    private, public = tmp_path / "key", tmp_path / "key.pub"
    public.write_bytes(key.public_key().public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH))
    private.write_bytes(key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, forms.NoEncryption()))
    first = sign(capture, private)
    private.write_bytes(
        key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.BestAvailableEncryption(b"pw"))
    )
    with pytest.raises(Refused, match="password"):
        sign(capture, private)
    assert sign(capture, private, password="pw") == first
    assert verify(capture, "bytes", key=public).exit_code == 0
    assert_refused(sealrun("sign", capture, "--key", public), "not an Ed25519 private key")
    assert_refused(sealrun("verify", capture, "--key", private), "not an Ed25519 public key")


def test_a_missing_extra_names_its_install_command(tiny, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    assert_refused(sealrun("sign", tiny, "--key", "key.pem"), "pip install '.[sign]'")
    assert_refused(sealrun("status", "s3://bucket/prefix"), "pip install '.[s3]'")
