import hashlib
import json
import shutil
import subprocess
import sys
import threading
from dataclasses import dataclass, replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
import rdata
from click.testing import CliRunner
from scipy.io import savemat

from loadsel.errors import InputError
from loadsel_adapters.datasets import public_copies, read_gene_table, sets_in
from loadsel_daemon.cli.validate import command

COPIES = {copy.name: copy for copy in public_copies()}
COUNTS = b"\tN1\tN2\tT1\nlet-7a\t1\t2\t3\nlet-7b\t4\t5\t6\n"


@pytest.fixture
def mirror(tmp_path):
    """A local server with a small stand-in for the cervical set, and the paths that it was asked for.

    Under /moved it redirects, and under /cut it hangs up half way through the file.
    """
    (path,) = (copy := COPIES["rnaseq_cervical"]).files
    file = tmp_path / "served" / copy.repository / copy.commit / path
    file.parent.mkdir(parents=True)
    file.write_bytes(COUNTS)
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/moved/"):
                self.send_response(302)
                self.send_header("Location", self.path.removeprefix("/moved"))
                self.end_headers()
            elif self.path.startswith("/cut/"):
                self.send_response(200)
                self.send_header("Content-Length", str(len(COUNTS)))
                self.end_headers()
                self.wfile.write(COUNTS[:10])
            else:
                super().do_GET()

        def log_request(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "served")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield (
            f"http://127.0.0.1:{server.server_port}",
            replace(copy, files={path: hashlib.sha256(COUNTS).hexdigest()}),
            asked,
        )
        server.shutdown()


def test_a_download_is_cached_and_a_damaged_cache_is_mended(mirror, tmp_path):
    root, copy, asked = mirror
    data = copy.download(root, tmp_path / "cache")
    assert data.values.tolist() == [[1, 4], [2, 5], [3, 6]]
    assert data.labels.tolist() == ["normal", "normal", "tumour"]
    copy.download(root, tmp_path / "cache")
    assert len(asked) == 1
    copy.paths_in(tmp_path / "cache")[0].write_bytes(COUNTS[:-2])
    assert copy.download(root, tmp_path / "cache").values[-1, -1] == 6 and len(asked) == 2


def test_a_wrong_checksum_and_a_missing_file_are_refused(mirror, tmp_path):
    with pytest.raises(InputError, match="published checksum"):
        COPIES["rnaseq_cervical"].download(mirror[0], tmp_path / "cache")
    with pytest.raises(InputError, match="could not be fetched"):
        COPIES["glioma"].download(mirror[0], tmp_path / "cache")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_broken_transfer_leaves_nothing_and_a_redirect_is_followed(mirror, tmp_path):
    root, copy, _ = mirror
    with pytest.raises(InputError, match="could not be fetched"):
        copy.download(f"{root}/cut", tmp_path / "cache")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert copy.download(f"{root}/moved/", tmp_path / "cache").values.shape == (3, 2)


def test_a_mirror_that_is_no_url_is_named_as_the_fault(mirror, tmp_path):
    arguments = ["--mirror", mirror[0].removeprefix("http://"), "--cache", tmp_path, "--out", tmp_path]
    with pytest.raises(InputError, match="--mirror"):
        CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


def test_the_command_downloads_what_a_mirror_has_and_names_the_rest(real_data, mirror, tmp_path):
    root, _, asked = mirror
    originals = real_data / "genomics" / "originals"
    served = {name: copy for name, copy in COPIES.items() if (originals / name).is_dir()}
    for copy in served.values():
        for path, original in zip(copy.files, copy.paths_in(originals), strict=True):
            file = tmp_path / "served" / copy.repository / copy.commit / path
            file.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, file)

    def run(*options):
        folders = ["--mirror", root, "--cache", str(tmp_path / "cache"), "--out", str(tmp_path / "out")]
        quick = ["--part=comparison", "--method=f-test", "--repeats=1"]
        assert CliRunner().invoke(command, [*folders, *quick, *options]).exit_code == 0
        return json.loads((tmp_path / "out/validation.json").read_text())

    results = run()
    assert {row["set"] for row in results["comparison"]} == set(served) != set()
    assert set(results["left_out"]) == set(COPIES) - set(served)
    asked.clear()
    assert run("--set=golub")["sets"][0]["samples"] == 72 and not asked


@pytest.mark.parametrize(
    "name", ["brunet_cns", "brunet_leukemia", "brunet_medulloblastoma", "golub", "rnaseq_cervical"]
)
def test_public_text_forms_equal_their_parquet(real_data, name):
    original = sets_in(real_data / "genomics" / "originals")[name]()
    table = read_gene_table(real_data / "genomics" / f"{name}.parquet")
    for field in ("values", "labels", "samples", "training"):
        assert np.array_equal(getattr(original, field), getattr(table, field)), field
    assert original.genes.tolist() == [gene.partition("#")[0] for gene in table.genes]


VALUES = np.arange(6.0).reshape(2, 3)


@dataclass
class Matrix:
    values: np.ndarray
    rows: list
    columns: list


class Converter(rdata.conversion.ConverterFromPythonToR):
    """`rdata` writes lists and frames, but not the names of a matrix's rows and columns."""

    def convert_to_r_object(self, data):
        if not isinstance(data, Matrix):
            return super().convert_to_r_object(data)
        matrix = super().convert_to_r_object(data.values.ravel("F"))
        shape, names = np.array(data.values.shape, np.int32), [np.array(data.rows), np.array(data.columns)]
        matrix.attributes = self.convert_to_r_attributes({"dim": shape, "dimnames": names})
        matrix.info.attributes = True
        return matrix


@pytest.mark.parametrize(
    ("name", "content", "labels"),
    [
        (
            "colon_alon",
            {"X": VALUES, "Y": np.array([2.0, 1]), "gene.names": np.array(["a", "b", "c"])},
            ["tumour", "normal"],
        ),
        ("srbct", {"X": VALUES, "Y": np.array([4.0, 1])}, ["RMS", "EWS"]),
        (
            "colon_notterman",
            pd.DataFrame(VALUES.T, columns=["Tumor.3", "Normal.3"]),
            ["tumour", "normal"],
        ),
        (
            "lung_bhattacharjee",
            Matrix(VALUES, ["Normal", "SmallCell"], ["a", "b", "c"]),
            ["normal", "smallcell"],
        ),
        (
            "rnaseq_pickrell",
            {
                "counts": Matrix(VALUES.T, ["a", "b", "c"], ["NA1", "NA2"]),
                "samples": pd.DataFrame({"group": pd.Categorical(["male", "female"])}),
            },
            ["male", "female"],
        ),
    ],
)
def test_r_forms(tmp_path, name, content, labels):
    (path,) = COPIES[name].paths_in(tmp_path)
    path.parent.mkdir()
    rdata.unparser.unparse_file(
        path, Converter().convert_to_r_data({name: content}, file_type="rda"), file_type="rda"
    )
    data = sets_in(tmp_path)[name]()
    assert data.values.tolist() == VALUES.tolist() and data.labels.tolist() == labels


def test_matlab_form(tmp_path):
    (tmp_path / "glioma").mkdir()
    savemat(tmp_path / "glioma" / "GLIOMA.mat", {"X": VALUES, "Y": [[4], [1]]})
    data = sets_in(tmp_path)["glioma"]()
    assert data.values.tolist() == VALUES.tolist() and data.labels.tolist() == ["class4", "class1"]


def test_a_folder_of_other_things_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no gene sets"):
        sets_in(tmp_path)
    (tmp_path / "golub").mkdir()
    with pytest.raises(InputError, match="not the published files"):
        sets_in(tmp_path)["golub"]()


def test_without_the_extra_one_line_says_how_to_get_it(tmp_path):
    program = "import sys; sys.modules['pooch'] = None; from loadsel_daemon.cli import main; main()"
    command = [sys.executable, "-c", program, "validate", "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "pip install '.[validate]'" in done.stderr
