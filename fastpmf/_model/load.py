"""Open a saved model."""

from fastpmf._io.files.archive import File, read_archive
from fastpmf._model.pmf import JointPMF, unpack


def load(file: File) -> JointPMF:
    """Read a model that `JointPMF.save` wrote. No code in the file is run.

    Parameters
    ----------
    file : path or binary file
        The saved model.

    Returns
    -------
    JointPMF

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
    with read_archive(file, "model") as (header, arrays):
        return unpack(header, arrays)
