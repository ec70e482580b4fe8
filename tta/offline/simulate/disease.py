"""Lesions, and the patterns in which cancers spread them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tta.offline.simulate.anatomy import Organ
from tta.offline.simulate.canvas import Canvas
from tta.offline.simulate.lesion import grow
from tta.offline.simulate.patient import Patient, Site
from tta.offline.simulate.region import Region, union
from tta.offline.simulate.tumours import transplant
from tta.scan.datasets import Case

Range = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Disease:
    """What a body is to have. Whatever is left as None is drawn from the usual patterns of spread."""

    lesions: int | None = None
    """How many to scatter through the field of view. Neighbours may merge."""
    radius_mm: Range | None = None
    suv: Range | None = None
    """Uptake above the surrounding tissue's, before the scanner blurs it."""
    healthy_share: float = 0.5
    """The chance of no lesion, when `lesions` is None."""
    real_tumours: Sequence[Case] = ()
    """Labelled scans whose tumours may be transplanted."""


@dataclass(frozen=True)
class _Spread:
    sites: tuple[Site, ...]
    count: Range
    radius_mm: Range
    clustered: bool = False


_NODES = (Site.NECK_NODES, Site.CHEST_NODES, Site.ARMPIT_NODES, Site.ABDOMINAL_NODES, Site.GROIN_NODES)
_DISTANT = (Site.BONE, Site.BONE, Site.LIVER, Site.LUNG, Site.SOFT_TISSUE, Site.SPLEEN, *_NODES[1:4])
_BULKY = (Site.SOFT_TISSUE,) * 3 + (Site.LIVER, Site.LUNG, Site.ABDOMINAL_NODES, Site.CHEST_NODES)
_HEAD_AND_NECK = (
    _Spread((Site.THROAT,), (1, 1), (8, 28)),
    _Spread((Site.NECK_NODES,), (0.6, 6), (6, 21), True),
)
_PATTERNS = (
    _HEAD_AND_NECK,
    (
        _Spread((Site.LUNG,), (1, 1), (8, 42)),
        _Spread((Site.CHEST_NODES,), (0.5, 6), (6, 16), True),
    ),  # lung cancer
    (_Spread(_NODES, (3, 30), (6, 22), True),),  # lymphoma
    (_Spread(_DISTANT, (2, 12), (5, 20)),),  # a few metastases
    (_Spread(_DISTANT, (12, 70), (5, 16)),),  # widespread
    (_Spread((*_NODES, Site.LUNG), (1, 1), (5, 9)),),  # one small node
    (_Spread(_BULKY, (1, 1), (22, 72)),),  # a mass
    (_Spread((Site.BESIDE_HOT_ORGAN,), (1, 3), (9, 24)),),
    (_Spread((Site.OESOPHAGUS,), (1, 1), (13, 30)), _Spread((Site.CHEST_NODES,), (0.4, 4), (6, 12))),
    (_Spread((Site.SKIN,), (1, 5), (6, 20)), _Spread(_NODES, (0.4, 4), (6, 18), True)),  # melanoma
)
_ODDS = np.array([2.5, 3, 2, 2, 1, 1, 2, 1, 0.5, 1])
_OUTLINE_LEVEL = 0.4
"""Readers outline a lesion at about this share of its peak."""


def paint_disease(
    canvas: Canvas, patient: Patient, body: Region, disease: Disease, *, sigma_mm: float, head_only: bool
) -> np.ndarray:
    """Paint the lesions, and return their mask as seen by a scanner that blurs by `sigma_mm`."""
    mask = np.zeros(canvas.shape, bool)
    if disease.lesions == 0 or (disease.lesions is None and canvas.chance(disease.healthy_share)):
        return mask
    room = body - union(*patient.hot_organs.values())
    touchable = (patient.hot_organs[organ] for organ in (Organ.HEART, Organ.KIDNEYS, Organ.BLADDER))
    surroundings = union(*(canvas.grown(organ, 9) for organ in touchable))
    sites = patient.sites | {Site.BESIDE_HOT_ORGAN: surroundings}
    sites = {site: region & room for site, region in sites.items()}
    sites = {site: region for site, region in sites.items() if region}

    if disease.lesions is not None:
        pattern: Sequence[_Spread] = [_Spread(tuple(Site), (disease.lesions, disease.lesions), (6, 16))]
    elif head_only and canvas.chance(0.85):
        pattern = _HEAD_AND_NECK
    else:
        pattern = _PATTERNS[canvas.rng.choice(len(_PATTERNS), p=_ODDS / _ODDS.sum())]

    avidity = canvas.log_uniform(3.2, 21)
    for spread in pattern:
        for site, centre, radius in _places(canvas, sites, spread, disease.radius_mm or spread.radius_mm):
            suv = canvas.log_uniform(*disease.suv) if disease.suv else avidity * canvas.uniform(0.65, 1.3)
            if site is Site.THROAT and not disease.suv:
                suv += 3  # a tumour no brighter than the tonsils could not be outlined on PET
            if disease.real_tumours and radius > 14 and canvas.chance(0.35):
                donor = canvas.one_of(disease.real_tumours)
                lesion = transplant(canvas, donor, centre, room, radius_mm=radius, suv=suv)
            else:
                lesion = grow(canvas, patient, site, centre, room, radius_mm=radius, suv=suv)
            seen = canvas.blurred(lesion, sigma_mm)
            mask[seen.box] |= seen.cover > _OUTLINE_LEVEL * seen.cover.max(initial=0)
    return mask


def _places(
    canvas: Canvas, sites: dict[Site, Region], spread: _Spread, radius_mm: Range
) -> Iterator[tuple[Site, np.ndarray, float]]:
    """The site, centre and radius of each lesion. When the spread's sites are out of view, any will do."""
    choices = [site for site in spread.sites if site in sites] or list(sites)
    site, centre = choices[0], np.zeros(3)
    for number in range(int(canvas.log_uniform(*spread.count) + 0.3)):
        radius = canvas.log_uniform(*radius_mm)
        follows = number > 0 and spread.clustered and canvas.chance(0.65)
        if follows and (nearby := sites[site] & canvas.ellipsoid(centre, radius + 28)):
            centre = canvas.pick(nearby)
        else:
            site = canvas.one_of(choices)
            centre = canvas.pick(sites[site])
        yield site, centre, radius
