import json
import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from loadsel.errors import InputError
from loadsel.validation import ablation, papers
from loadsel.validation.comparison import LEAKY, folds
from loadsel.validation.design import Study
from loadsel.validation.gene_set import GeneSet
from loadsel.validation.measures import accuracies, stability
from loadsel.validation.study import validate
from loadsel_adapters.datasets import read_gene_table
from loadsel_daemon.cli.validate import command


def gene_set(name, genes=300):
    tumour = np.arange(30) % 2 == 0
    values = np.random.default_rng(0).gamma(4, size=(30, genes))
    values[:, :10] += 30 * ((np.arange(10) < 5) == tumour[:, None])
    names = np.array([*papers.NINE_GENES, *(f"g{gene}" for gene in range(9, genes))])
    samples = np.array([f"S.{row // 2}" for row in range(30)])
    return GeneSet(name, values, np.where(tumour, "tumour", "normal"), names, samples, np.arange(30) < 20)


def test_sensitivity_is_of_the_diseased_class():
    truth = np.array(["normal"] * 2 + ["tumour"] * 4)
    found = accuracies(truth, np.array(["normal", "tumour", "tumour", "tumour", "tumour", "normal"]))
    assert found == {
        "positive": "tumour",
        "accuracy": 4 / 6,
        "balanced_accuracy": 0.625,
        "sensitivity": 0.75,
        "specificity": 0.5,
    }


@pytest.mark.parametrize("healthy_samples", [2, 4, 6])
@pytest.mark.parametrize(
    ("healthy", "diseased"),
    [
        *[("Normal", "Tumor"), ("healthy", "AML"), ("CONTROL", "T2D"), ("B", "malignant"), ("0", "1")],
        *[("non-tumour", "tumour"), ("normal", "abnormal"), ("tumor_adjacent_normal", "tumor"), ("N", "T")],
        *[("unaffected", "affected"), ("healthy", "unhealthy"), ("cancer-free", "cancer"), ("-1", "1")],
        *[("noRelapse", "relapse"), ("False", "True"), ("gesund", "carcinoma"), ("uninfected", "HIV")],
    ],
)
def test_the_healthy_class_is_known_however_it_is_spelled(healthy, diseased, healthy_samples):
    truth = np.array([healthy] * healthy_samples + [diseased] * 4)
    found = accuracies(truth, np.array([diseased] * len(truth)))
    assert (found["positive"], found["sensitivity"], found["specificity"]) == (diseased, 1, 0)


def test_stability_equals_kunchevas_index():
    # Two of 4 shared, among 20: (2 * 20 - 16) / (4 * 16).
    assert stability([np.array([0, 1, 2, 3]), np.array([2, 3, 4, 5])], 20) == pytest.approx(0.375)


def test_a_patients_pair_stays_on_one_side():
    for train, test in folds(gene_set("colon_notterman"), 0):
        assert not set(train // 2) & set(test // 2)


def test_shuffled_labels_land_at_chance_unless_selection_leaks():
    results = validate(Study(parts=["control"], methods=["f-test"], seeds=8), [gene_set("made", 1000)])
    above = {row["method"]: row["above_chance"] for row in results["control"]}
    assert above["f-test"]["low"] < 0 < above["f-test"]["high"]
    assert above[LEAKY]["low"] > 0.15


def test_a_study_with_nothing_to_run_is_refused():
    with pytest.raises(InputError, match="used by golub or pc_lr"):
        validate(Study(parts=["golub", "pc_lr"]), [gene_set("srbct")])


def test_results_do_not_depend_on_where_or_when_jobs_run():
    def elsewhere(function, jobs):
        return [pickle.loads(pickle.dumps(function))(pickle.loads(pickle.dumps(job))) for job in jobs[::-1]][
            ::-1
        ]

    study = Study(parts=["golub"], methods=["td-svm-rfe", "pca-logistic"])
    assert validate(study, [gene_set("golub")], map=elsewhere) == validate(study, [gene_set("golub")])


def test_the_command_writes_every_part(tmp_path, monkeypatch):
    for options in ablation.SINGLE_PENALTIES.values():
        monkeypatch.setitem(options, "episodes", 4)  # to keep the test quick
    for name in ("golub", "brunet_leukemia", "colon_alon"):
        data = gene_set(name, 60)
        frame = pd.DataFrame(data.values, columns=data.genes)
        labels = np.char.replace(data.labels, "tumour", "<b>tumour")
        frame.assign(label=labels, split=np.where(data.training, "train", "test")).to_parquet(
            tmp_path / f"{name}.parquet"
        )
    pd.DataFrame({"gene": [1.0]}).to_parquet(tmp_path / "unlabelled.parquet")

    def run(*options):
        arguments = [
            "--data",
            tmp_path,
            "--out",
            tmp_path / "out",
            "--repeats=1",
            "--seeds=2",
            "--restarts=2",
            *options,
        ]
        assert CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
        return json.loads((tmp_path / "out/validation.json").read_text()), (
            tmp_path / "out/report.html"
        ).read_text()

    results, page = run("--method=mrmr", "--method=f-test", *(f"--part={part}" for part in Study.parts[:-1]))
    assert all(row["balanced_accuracy"] > 0.9 for row in results["comparison"] + results["pc_lr"])
    assert [len(row["found"]) for row in results["golub"] if row["method"] == "f-test"] == [9, 9, 9]
    assert [row["correct"] for row in results["clustering"][:2]] == [30, 30]
    assert "unlabelled was left out" in page and "<b>tumour" not in page and page.count("<svg") == 5

    results, page = run("--set=golub", "--part=ablation")
    arms = {(row["domain"], row["arm"]): row for row in results["ablation"]}
    assert 0 < arms["telemetry", "learning off"]["work_ratio"]["mean"] < 1
    assert arms["genomics", "random penalty"]["stability"] > 0.3
    assert "always penalty 16" in page and page.count("<svg") == 2


def test_the_ablation_pairs_its_arms_by_seed():
    rows = [
        {"domain": "genomics", "seed": seed, "arm": arm, "loss": loss, "work": work, "seconds": 1}
        for seed in (7, 3, 5)
        for arm, loss, work in ((ablation.FULL, seed, 1), ("other", seed + 2, 4))
    ]
    _, other = ablation.summarise(rows)
    assert (other["loss"], other["work_ratio"]["mean"]) == (7, 0.25)
    assert other["loss_change"] == {"mean": -2, "low": -2, "high": -2}


def test_golubs_test_samples_are_classified(real_data):
    result = papers.golub_split(
        read_gene_table(real_data / "genomics/golub.parquet"), "td-svm-rfe", "z-score", 0
    )
    assert result["tested"] == 34 and result["correct"] >= 29
