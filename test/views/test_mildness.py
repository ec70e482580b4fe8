import pytest

from tta.offline.fit.candidates import CANDIDATES
from tta.views.mildness import is_mild
from tta.views.view import View

ROLL = {"kind": "rotate", "axis": "superior-inferior"}


@pytest.mark.parametrize(
    ("step", "field", "mild", "strong"),
    [
        (ROLL, "degrees", -15, -16),
        ({"kind": "zoom"}, "factor", 1.15, 1.16),
        ({"kind": "zoom"}, "factor", 0.87, 0.86),
        ({"kind": "translate", "axis": "left-right"}, "mm", -12, -13),
        ({"kind": "resize"}, "spacing_mm", 6, 7),
        ({"kind": "noise", "modality": "ct"}, "deviation", 20, 21),
        ({"kind": "noise", "modality": "pet"}, "deviation", 0.15, 0.2),
        ({"kind": "blur", "modality": "pet"}, "sigma_mm", 3, 4),
        ({"kind": "sharpen", "modality": "pet", "sigma_mm": 1}, "amount", 0.7, 0.8),
        ({"kind": "sharpen", "modality": "pet", "amount": 0.7}, "sigma_mm", 4, 5),
        ({"kind": "shift", "modality": "ct"}, "offset", 0, -1),
        ({"kind": "shift", "modality": "ct"}, "offset", 30, 31),
        ({"kind": "shift", "modality": "pet"}, "offset", 0.15, 0.2),
        ({"kind": "gain", "modality": "pet"}, "factor", 1.1, 1.15),
        ({"kind": "gain", "modality": "ct"}, "factor", 0.95, 0.9),
        ({"kind": "gain", "modality": "pet"}, "factor", 0.8, 0.75),
    ],
)
def test_each_step_is_mild_up_to_its_limit(step, field, mild, strong):
    assert is_mild(View.model_validate([step | {field: mild}]))
    assert not is_mild(View.model_validate([step | {field: strong}]))


@pytest.mark.parametrize(("degrees", "mild"), [(7, True), (8, False)])
def test_steps_add_up(degrees, mild):
    assert is_mild(View.model_validate([ROLL | {"degrees": degrees}] * 2)) == mild


def test_two_of_the_candidates_are_strong():
    strong = [str(view) for view in CANDIDATES if not is_mild(view)]
    assert strong == ["rotate superior-inferior 90", "gain pet 1.25"]
