"""Gene-expression sets, from a folder or from their public copies."""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from loadsel.errors import InputError
from loadsel.selection.table import numeric_columns
from loadsel.validation.gene_set import GeneSet
from loadsel_adapters.datasets import originals
from loadsel_adapters.files.tables import read_table

PUBLIC_ROOT = "https://raw.githubusercontent.com"
Readers = dict[str, Callable[[], GeneSet]]  # by the set's name


@dataclass(frozen=True)
class PublicCopy:
    name: str
    reader: str
    repository: str
    commit: str
    files: dict[str, str]  # each path in the repository, and its SHA-256

    def paths_in(self, folder: Path) -> list[Path]:
        return [folder / self.name / PurePosixPath(path).name for path in self.files]

    def read(self, folder: Path) -> GeneSet:
        paths = self.paths_in(folder)
        try:
            found = getattr(originals, self.reader)(*paths)
            values = np.asarray(found.values).astype(np.float32)
        except (OSError, ValueError, LookupError, TypeError, NotImplementedError) as error:
            raise InputError(
                f"{paths[0].parent}: these are not the published files ({error!s:.100})"
            ) from None
        genes = _numbered("g", values.shape[1]) if found.genes is None else found.genes
        samples = _numbered("s", len(values)) if found.samples is None else found.samples
        labels, genes, samples = (np.asarray(names, str) for names in (found.labels, genes, samples))
        return GeneSet(self.name, values.astype(float, order="C"), labels, genes, samples, found.training)

    def download(self, root: str, cache: Path) -> GeneSet:
        """A file that is cached, and has the right checksum, is not fetched again."""
        pooch = originals.from_extra("pooch")
        pooch.get_logger().disabled = True
        for (path, checksum), local in zip(self.files.items(), self.paths_in(cache), strict=True):
            url = f"{root.rstrip('/')}/{self.repository}/{self.commit}/{path}"
            try:
                pooch.retrieve(url, f"sha256:{checksum}", local.name, local.parent)
            except OSError as error:
                raise InputError(
                    f"{url} could not be fetched ({type(error).__name__}); retry, or give --data"
                ) from None
            except ValueError:
                raise InputError(
                    f"{url} does not have the published checksum; retry, or give --data"
                ) from None
        return self.read(cache)


def public_copies() -> list[PublicCopy]:
    listed = tomllib.loads(Path(__file__).with_name("gene_sets.toml").read_text())
    return [PublicCopy(name, **entry) for name, entry in listed.items()]


def public_sets(root: str, cache: Path | None) -> Readers:
    if not root.startswith(("http://", "https://")):
        raise InputError(f"--mirror is {root!r}; give a URL that starts with http:// or https://")
    folder = cache or Path(originals.from_extra("pooch").os_cache("loadsel")) / "genomics"
    return {copy.name: partial(copy.download, root, folder) for copy in public_copies()}


def sets_in(folder: Path) -> Readers:
    """Each NAME.parquet, and each public form in NAME/ or originals/NAME/. Parquet comes first."""
    found: Readers = {
        copy.name: partial(copy.read, root)
        for root in (folder / "originals", folder)
        for copy in public_copies()
        if (root / copy.name).is_dir()
    }
    found |= {path.stem: partial(read_gene_table, path) for path in folder.glob("*.parquet")}
    if not found:
        raise InputError(f"{folder}: this holds no gene sets; give a folder of NAME.parquet files")
    return dict(sorted(found.items()))


def read_gene_table(path: Path) -> GeneSet:
    """A row for each sample: `label`, optionally `sample` and `split`, and a numeric column for each gene."""
    table = read_table(path)
    about = {name: table[name] for name in ("label", "sample", "split") if name in table.column_names}
    if "label" not in about or about["label"].null_count:
        raise InputError(f"{path}: give each sample's class in a column named label")
    text = {name: np.array(column.to_pylist(), str) for name, column in about.items()}
    genes, values = numeric_columns(table.drop_columns(list(about)))
    samples = text.get("sample", np.array(_numbered("s", len(values))))
    training = text["split"] == "train" if "split" in text else None
    return GeneSet(path.stem, np.ascontiguousarray(values), text["label"], np.array(genes), samples, training)


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number:04}" for number in range(1, count + 1)]
