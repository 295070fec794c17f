"""Open a saved model."""

from typing import Any

from fastpmf._io.files.archive import File, read_archive
from fastpmf._model.many.file import SavedModels
from fastpmf._model.many.models import Models
from fastpmf._model.pmf import unpack


def load(file: File) -> Any:
    """Read a saved model, or the saved models of `fit_many`. No code in the file is run.

    Parameters
    ----------
    file : path or binary file
        The saved model.

    Returns
    -------
    JointPMF, or a mapping of them
        What was saved.

    Raises
    ------
    ValueError
        If the file is damaged, holds no model, or is of a newer format than this release reads.
    OSError
        If the file cannot be opened.

    See Also
    --------
    JointPMF.save : Write a model.

    Examples
    --------
    >>> import fastpmf
    >>> fastpmf.fit({"travel": ["bike", "car", "car", "car"]}, 1, smoothing=0).save("model.npz")
    >>> fastpmf.load("model.npz").marginal("travel").round(2)
    array([0.25, 0.75])
    """
    with read_archive(file, "model", "models") as (header, arrays):
        if header["kind"] == "model":
            return unpack(header, arrays)
        saved = SavedModels(header, arrays)
        return Models(saved, saved.by, saved.has_given_rank)
