"""scikit-learn classifiers, cross-validated on a real dataset.

The data is Breast Cancer Wisconsin (Diagnostic), by W. Wolberg, O. Mangasarian, N. Street and
W. Street, from the UCI Machine Learning Repository under CC BY 4.0, as scikit-learn ships it.
"""

from typing import Literal

from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sealrun.api import Prepared, Settings, Study


class Folds(Settings):
    folds: int = 5


class Model(Settings):
    kind: Literal["logistic", "forest"]
    c: float = 1.0
    trees: int = 30


class CrossValidation(Study):
    settings_model = Folds
    method_model = Model

    def prepare(self, dataset, places):
        features, labels = load_breast_cancer(return_X_y=True)
        return Prepared({"features": features, "labels": labels})

    def run(self, job, inputs, outputs):
        settings = Model(**self.plan.method(job.method).settings)
        if settings.kind == "logistic":
            model = make_pipeline(StandardScaler(), LogisticRegression(C=settings.c))
        else:
            model = RandomForestClassifier(settings.trees, random_state=job.seed)
        folds = StratifiedKFold(self.plan.settings["folds"], shuffle=True, random_state=job.seed)
        outputs["predictions"] = cross_val_predict(
            model, inputs["features"], inputs["labels"], cv=folds, method="predict_proba"
        )

    def score(self, job, inputs, outputs):
        labels, probabilities = inputs["labels"], outputs["predictions"]
        return {
            "accuracy": accuracy_score(labels, probabilities.argmax(axis=1)),
            "auc": roc_auc_score(labels, probabilities[:, 1]),
        }
