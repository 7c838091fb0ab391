"""Reports and films, which a notebook shows and anyone can save."""

import base64
import html
import os

from tallow import _files, _native


class Report:
    """An HTML page of plots and tables."""

    def __init__(self, text: str) -> None:
        self.html = text

    def save(self, path: _files.File) -> None:
        _files.write(path, self.html.encode(), ".html")

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles from the notebook's.
        return (
            f'<iframe sandbox style="width: 100%; height: 600px; border: 0" srcdoc="{html.escape(self.html)}"></iframe>'
        )


class Film:
    """An animated GIF."""

    def __init__(self, gif: bytes) -> None:
        self.gif = gif

    def save(self, path: _files.File) -> None:
        _files.write(path, self.gif, ".gif")

    def _repr_html_(self) -> str:
        return f'<img alt="An episode" src="data:image/gif;base64,{base64.b64encode(self.gif).decode()}">'


def report(*folders: str | os.PathLike[str]) -> Report:
    """The runs in or under these folders, as `tallow report` shows them."""
    return Report(_native.report(list(folders)))
