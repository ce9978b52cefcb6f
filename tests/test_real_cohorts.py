import pytest
from helpers import group_table, mean_of

MAIN = ["pearson+edges+logistic", "enet+hcc+ks+svm-rbf", "pearson+edges+pca+gcn"]


def test_the_main_job_on_abide(cli, unpack, out):
    data = unpack("abide")
    cli(data, out, "participant")
    cli(data, out, "group", "--target", "diagnosis", "--cv", "by:fold", "--pipeline", *MAIN)
    cohort = group_table(out, "cohort")
    assert len(cohort) == 884
    assert cohort.query("not included")["participant_id"].tolist() == ["sub-0051478"]
    assert len(group_table(out, "predictions")) == 3 * 883
    metrics = group_table(out, "metrics")
    assert mean_of(metrics, "auc", MAIN[0]) >= 0.70
    assert mean_of(metrics, "auc", MAIN[2]) >= 0.68
    assert metrics.query("metric == 'accuracy'")["mean"].max() < 0.75, "look for the leak"


@pytest.mark.parametrize(("cohort", "nilearn"), [("abide", 0.723), ("cni", 0.610), ("ucla", 0.670)])
def test_auto_beats_nilearns_recipe(cli, unpack, out, cohort, nilearn):
    cli(unpack(cohort), out, "group", "--target=diagnosis", "--cv=by:fold")
    assert mean_of(group_table(out, "metrics"), "auc") >= max(
        nilearn + 0.01, 0.75 * (cohort == "abide")
    )
    assert (out / "group/diagnosis/report.html").stat().st_size < 5e6


def test_hyperedge_weights_on_abide(cli, unpack, out):
    options = "--cv=by:fold", "--outputs=minimal", "--pipeline=enet+weights+svm-rbf"
    cli(unpack("abide"), out, "group", "--target=diagnosis", *options)
    assert mean_of(group_table(out, "metrics"), "auc") >= 0.71


def test_stored_matrices_of_fibromyalgia(cli, unpack, out):
    data = unpack("fibromyalgia")
    options = "--task=epr", "--outputs=minimal", "--pipeline", *MAIN[:2]
    cli(data, out, "group", "--target=diagnosis", *options)
    cohort = group_table(out, "cohort")
    assert len(group_table(out, "predictions")) == 2 * cohort["included"].sum() >= 2 * 65
    assert cohort.query("not included")["reason"].notna().all()
