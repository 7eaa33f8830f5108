"""A drawing as PDF, with its font embedded as TrueType: many publishers refuse Type 3."""

import io

import matplotlib
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_pdf import FigureCanvasPdf
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from .drawing import Drawing, Shape, Text
from .fonts import printable, properties, text_width

_SHIFT = {"start": 0.0, "middle": 0.5, "end": 1.0}


def pdf_file(drawing: Drawing) -> bytes:
    data = io.BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": 42, "pdf.use14corefonts": False}):
        figure = Figure((drawing.width / 72, drawing.height / 72), frameon=False, layout="none")
        figure.add_artist(_Painter(drawing))
        FigureCanvasPdf(figure).print_pdf(data, metadata={"Title": drawing.label, "CreationDate": None})
    return data.getvalue()


class _Painter(Artist):
    """It speaks to the renderer directly, so no text is ever parsed as mathtext or TeX."""

    def __init__(self, drawing: Drawing) -> None:
        super().__init__()
        self._drawing = drawing
        self._flip = Affine2D().scale(1, -1).translate(0, drawing.height)

    def draw(self, renderer: RendererBase) -> None:
        for item in self._drawing.items:
            if isinstance(item, Text):
                self._text(renderer, item)
            else:
                self._shape(renderer, item)

    def _shape(self, renderer: RendererBase, shape: Shape) -> None:
        pen = renderer.new_gc()
        pen.set_alpha(shape.opacity)
        pen.set_foreground(shape.stroke or "black")
        pen.set_linewidth(shape.width if shape.stroke else 0)
        pen.set_dashes(0, list(shape.dashes) or None)
        path = Path([*shape.points, *shape.points[: shape.closed]], closed=shape.closed)
        renderer.draw_path(pen, path, self._flip, to_rgba(shape.fill) if shape.fill else None)

    def _text(self, renderer: RendererBase, text: Text) -> None:
        pen = renderer.new_gc()
        pen.set_foreground(text.colour)
        shift = _SHIFT[text.anchor] * text_width(text.text, text.size)
        x, y = (text.x, text.y + shift) if text.upright else (text.x - shift, text.y)
        font = properties(text.size, text.text.isascii())
        renderer.draw_text(pen, x, self._drawing.height - y, printable(text.text), font, 90 * text.upright)
