"""Gene-expression sets in the forms that their public copies have. Each reader takes the set's files."""

import csv
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from loadsel.arrays import Array, Mask
from loadsel.errors import MissingExtraError


class Original(NamedTuple):
    values: Any  # by sample and gene
    labels: Any
    genes: Any = None
    samples: Any = None
    training: Mask | None = None


def golub(train: Path, test: Path, diagnoses: Path) -> Original:
    """Genes are rows, and each patient's column is followed by one of present or absent calls."""
    columns, training = dict[str, Array](), set[str]()
    for path in (train, test):
        header, *rows = _rows(path, ",")
        cells = np.array(rows, object)
        columns |= {name: cells[:, place] for place, name in enumerate(header) if name.isdigit()}
        training = training or set(columns)
    patients, labels = zip(*_rows(diagnoses, ",")[1:], strict=True)
    return Original(
        [columns[p] for p in patients], labels, cells[:, 1], patients, np.isin(patients, list(training))
    )


def brunet_leukemia(values: Path, genes: Path, samples: Path) -> Original:
    names = [row[0] for row in _rows(samples)]
    labels = ["AML" if name.startswith("AML") else "ALL-T" if "T-cell" in name else "ALL-B" for name in names]
    return Original(np.loadtxt(values).T, labels, [row[0] for row in _rows(genes)[1:]], names)


def brunet_medulloblastoma(values: Path, genes: Path, samples: Path) -> Original:
    names, codes = zip(*_rows(samples), strict=True)
    labels = [{"C": "classic", "D": "desmoplastic"}[code] for code in codes]
    return Original(np.loadtxt(values).T, labels, [row[0] for row in _rows(genes)[1:]], names)


def brunet_cns(gct: Path) -> Original:
    """Brunet left out the PNET samples of Pomeroy's set A."""
    kinds = {"MD": "medulloblastoma", "MGlio": "glioma", "Rhab": "rhabdoid", "Ncer": "normal"}
    _, _, header, *rows = _rows(gct)
    used = {place: name for place, name in enumerate(header[2:], 2) if name.split("_")[1] in kinds}
    cells, names = np.array(rows, object), list(used.values())
    return Original(cells[:, list(used)].T, [kinds[name.split("_")[1]] for name in names], cells[:, 0], names)


def rnaseq_cervical(counts: Path) -> Original:
    (_, *names), *rows = _rows(counts)
    cells = np.array(rows, object)
    return Original(
        cells[:, 1:].T, [{"N": "normal", "T": "tumour"}[name[0]] for name in names], cells[:, 0], names
    )


def colon_alon(rda: Path) -> Original:
    data = _r_object(rda)
    return Original(
        data["X"], np.array(["normal", "tumour"])[np.asarray(data["Y"], int) - 1], data["gene.names"]
    )


def colon_notterman(rda: Path) -> Original:
    frame = _r_object(rda)
    labels = ["normal" if name.startswith("Normal") else "tumour" for name in frame.columns]
    return Original(frame.to_numpy(float).T, labels, samples=frame.columns)


def lung_bhattacharjee(rda: Path) -> Original:
    matrix = _r_object(rda)
    classes, genes = (np.asarray(matrix[axis], str) for axis in matrix.dims)
    return Original(matrix, np.char.lower(classes), genes)


def rnaseq_pickrell(rda: Path) -> Original:
    """An edgeR list of counts and samples."""
    data = _r_object(rda)
    genes, names = (data["counts"][axis] for axis in data["counts"].dims)
    return Original(data["counts"].T, data["samples"]["group"], genes, names)


def srbct(rda: Path) -> Original:
    data = _r_object(rda)
    return Original(data["X"], np.array(["EWS", "BL", "NB", "RMS"])[np.asarray(data["Y"], int) - 1])


def scikit_feature(mat: Path) -> Original:
    from scipy.io import loadmat

    data = loadmat(mat)
    return Original(data["X"], [f"class{int(code)}" for code in data["Y"].ravel()])


def from_extra(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise MissingExtraError("reading the public gene sets", "validate") from None


def _rows(path: Path, separator: str = "\t") -> list[list[str]]:
    # One of Brunet's files is padded with NUL bytes.
    lines = path.read_text("latin-1").rstrip("\0").splitlines()
    return [row for row in csv.reader(lines, delimiter=separator) if row]


def _r_object(path: Path) -> Any:
    rdata = from_extra("rdata")
    with warnings.catch_warnings(action="ignore"):  # of R classes that it returns as plain lists
        (found,) = rdata.read_rda(path).values()
    return found
