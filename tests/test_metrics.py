import numpy as np
import pytest
from scipy.stats import entropy

from qtexture.metrics import compute_ari, compute_co, score

LOWER_IS_BETTER = {"over_segmentation", "under_segmentation", "variation_of_information"}


def create_stripes(*widths):
    return np.tile(np.repeat(np.arange(len(widths)), widths), (sum(widths), 1))


@pytest.mark.parametrize(
    "truth", [create_stripes(30, 50, 20), create_stripes(10), np.zeros((1, 1), int)]
)
def test_a_renumbered_truth_is_perfect(truth):
    for name, value in score(2**40 - 7 * truth, truth).items():
        assert value == pytest.approx(0 if name in LOWER_IS_BETTER else 1), name


def test_a_split_class_has_the_analytic_scores():
    whole, split = create_stripes(60, 40), create_stripes(30, 30, 40)
    scores = score(split, whole)
    assert scores["co"] == pytest.approx(0.7)
    assert scores["cs"] == pytest.approx(0.4)
    assert scores["covering"] == pytest.approx(0.6 * 0.5 + 0.4)
    assert scores["variation_of_information"] == pytest.approx(0.6)
    assert scores["boundary_f"] == pytest.approx(2 / 3)
    assert (scores["over_segmentation"], scores["under_segmentation"]) == (0.6, 0)
    swapped = score(whole, split)
    assert (swapped["over_segmentation"], swapped["under_segmentation"]) == (0, 0.6)


def test_matching_is_optimal_and_not_greedy():
    truth = np.array([[0] * 9 + [1] * 4])
    labels = np.array([[0] * 5 + [1] * 4 + [0] * 4])
    assert score(labels, truth)["co"] == pytest.approx(8 / 13)


def test_ari_and_vi_match_their_definitions():
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=400)
    labels = np.where(rng.random(400) < 0.6, truth, rng.integers(6, size=400))
    pairs = np.triu_indices(400, 1)
    a, b = ((each[:, None] == each)[pairs] for each in (labels, truth))
    chance = a.mean() * b.mean()
    bits = [entropy(np.bincount(each), base=2) for each in (labels * 4 + truth, labels, truth)]
    scores = score(labels.reshape(20, 20), truth.reshape(20, 20))
    expected = ((a & b).mean() - chance) / ((a.mean() + b.mean()) / 2 - chance)
    assert scores["ari"] == pytest.approx(expected)
    assert scores["variation_of_information"] == pytest.approx(2 * bits[0] - bits[1] - bits[2])


def test_single_scores_equal_the_entries_of_score():
    labels, truth, mask = np.random.default_rng(0).integers(-1, 3, (3, 20, 20))
    scores = score(labels, truth, mask)
    assert compute_co(labels, truth, mask) == scores["co"] != compute_co(labels, truth)
    assert compute_ari(labels, truth, mask) == scores["ari"]


def test_ari_does_not_overflow_on_large_maps():
    large, small = (
        score(create_stripes(3 * n, 2 * n), create_stripes(4 * n, n))["ari"] for n in (400, 40)
    )
    assert large == pytest.approx(small, abs=1e-4)


@pytest.mark.parametrize(("shift", "expected"), [(2, 1), (3, 0)])
def test_boundary_tolerance(shift, expected):
    assert (
        score(create_stripes(100 + shift, 100 - shift), create_stripes(100, 100))["boundary_f"]
        == expected
    )


def test_zero_is_a_class_unless_it_is_masked():
    truth = create_stripes(50, 50)
    labels = truth + 1
    labels[:20] = 0
    assert score(labels, truth)["co"] == pytest.approx(0.8)
    assert score(labels, truth, mask=labels > 0) == pytest.approx(score(truth, truth))


@pytest.mark.parametrize(
    ("labels", "mask", "message"),
    [
        (np.zeros((4, 5)), None, "labels has shape"),
        (np.zeros((4, 4, 3)), None, r"labels must be a non-empty \(H, W\)"),
        (np.full((4, 4), 0.5), None, "fractions"),
        (np.full((4, 4), np.nan), None, "NaN"),
        ("labels.png", None, "labels must be real numbers"),
        (np.zeros((4, 4)), np.ones((2, 2)), "mask has shape"),
        (np.zeros((4, 4)), np.zeros((4, 4)), "no pixel"),
    ],
)
def test_errors_name_the_invalid_argument(labels, mask, message):
    with pytest.raises((ValueError, TypeError), match=message):
        score(labels, np.zeros((4, 4), int), mask)


def test_too_many_classes_are_refused():
    pixels = np.arange(10_000).reshape(100, 100)
    with pytest.raises(ValueError, match="limit"):
        score(pixels, pixels)


def test_unmatched_scores_equal_scikit_learn():
    from sklearn.metrics import accuracy_score, jaccard_score

    rng = np.random.default_rng(0)
    truth, labels = rng.choice([1, 2, 5], (20, 30)), rng.choice([2, 5, 7, 8], (20, 30))
    mask = rng.random(truth.shape) < 0.7
    scores = score(labels, truth, mask, match=False)
    assert scores["accuracy"] == pytest.approx(accuracy_score(truth[mask], labels[mask]))
    expected_iou = jaccard_score(truth[mask], labels[mask], average="macro")
    assert scores["mean_iou"] == pytest.approx(expected_iou)
