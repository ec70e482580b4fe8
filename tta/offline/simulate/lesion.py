"""One invented lesion: its shape, and what it looks like inside."""

import numpy as np

from tta.offline.simulate.canvas import Canvas
from tta.offline.simulate.patient import Patient, Site
from tta.offline.simulate.region import Region, union


def grow(
    canvas: Canvas,
    patient: Patient,
    site: Site,
    centre: np.ndarray,
    room: Region,
    *,
    radius_mm: float,
    suv: float,
) -> Region:
    """Paint a lesion that is `suv` above its surroundings, and return it."""
    stretch = canvas.rng.normal((0.1, 0, 0), 0.22)
    radii = radius_mm * np.exp(stretch - stretch.mean())
    lesion = _shape(canvas, patient, site, centre, radii) & room
    background = float(np.median(canvas.pet[lesion.box][lesion.cover >= 0.5 * lesion.cover.max()]))
    hu: float | None = canvas.uniform(22, 50) + canvas.uniform(20, 60) * patient.contrast
    if site is Site.BONE:  # lytic, sclerotic or unseen on CT
        hu = canvas.one_of((60.0, 600.0, None, None))
    profile = np.ones_like(lesion.cover)
    if radius_mm > 9 and canvas.chance(0.5):  # many tumours fade towards their margin
        depth = canvas.blur(lesion.cover, radius_mm / 2.5, mode="constant")
        profile += canvas.uniform(0.3, 1.1) * (depth / depth.max() - 0.7)
    canvas.paint(
        lesion,
        hu=hu,
        suv=min(background, 4) + suv * profile,
        hu_spread=6,
        suv_spread=canvas.uniform(0.05, 0.2 if radius_mm < 18 else 0.45),
        grain_mm=max(10, radius_mm * canvas.uniform(0.3, 0.9)),
    )
    if radius_mm > 13 and canvas.chance(0.35):
        dead = centre + canvas.rng.normal(0, canvas.uniform(0.1, 0.3) * radii)
        core = canvas.ellipsoid(dead, radii * canvas.uniform(0.35, 0.75), roughness=0.2) & lesion
        canvas.paint(core, hu=canvas.uniform(8, 28), suv=canvas.uniform(0.5, 2.5))
    return lesion


def _shape(canvas: Canvas, patient: Patient, site: Site, centre: np.ndarray, radii: np.ndarray) -> Region:
    roughness = canvas.uniform(0.05, 0.22)
    if site is Site.OESOPHAGUS or (site in (Site.BONE, Site.THROAT) and canvas.chance(0.3)):
        # It spreads along the wall or the bone that it is in.
        return canvas.ellipsoid(centre, radii * 1.3, roughness=roughness) & patient.sites[site]
    if radii.mean() < 10 or canvas.chance(0.5):
        return canvas.ellipsoid(centre, radii, roughness=roughness)
    lobes = centre, *canvas.rng.normal(centre, 0.42 * radii, (canvas.rng.integers(2, 5), 3))
    return union(
        *(canvas.ellipsoid(lobe, radii * canvas.uniform(0.55, 0.85), roughness=roughness) for lobe in lobes)
    )
