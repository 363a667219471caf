"""Episodes as an animated GIF."""

import hashlib
import io
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from jromance_envs import Sketch

WIDTH, MARGIN, HEADER, FOOTER = 420, 8, 44, 24
ZOOM = 2  # Drawn large and then reduced, for smooth edges.
STEP_MILLISECONDS, ATTACK_MILLISECONDS, END_MILLISECONDS = 140, 420, 2000
INK, PAPER, GROUND, FAINT = "#1c1c1c", "#ffffff", "#f1efe8", "#bbbbbb"
AGENT, OTHER, HEALTH, SHIELD = "#0072B2", "#D55E00", "#009E73", "#56B4E9"
FORCED, MISLED = "#E6007E", "#7B2FF7"


BLANK_SEAL = b"jromance " + b"0" * 64


class Moment(NamedTuple):
    sketch: Sketch
    forced: Any
    """bool [agents]: whose action the attacker changes at this step."""
    misled: Any
    """bool [agents]: whose observation it perturbs."""
    reward: Any


class Episode(NamedTuple):
    team: str
    caption: str
    budget: int | None
    won: bool | None
    moments: Moment
    """With time first."""
    caveat: str = ""


class Ground(NamedTuple):
    """The part of the map that the units use, and its scale in pixels."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def under(cls, episodes: Sequence[Episode]) -> "Ground":
        """The part of the map that these episodes need."""
        sketches = [episode.moments.sketch for episode in episodes]
        places = np.concatenate([one.positions[one.health > 0] for one in sketches])
        corners, room = np.asarray(sketches[0].corners)[0], 3 * np.max(sketches[0].radii)
        span = np.ptp(places, axis=0) + 2 * room
        half, centre = np.maximum(span, 0.55 * span.max()) / 2, (places.min(0) + places.max(0)) / 2
        return cls(
            np.maximum(centre - half, corners[0] - room / 3),
            np.minimum(centre + half, corners[1] + room / 3),
        )

    @property
    def scale(self) -> float:
        """Pixels for one unit of the map."""
        return (WIDTH - 2 * MARGIN) / (self.high - self.low).max()

    @property
    def height(self) -> int:
        """The ground's height in pixels."""
        return round((self.high - self.low)[1] * self.scale)

    def pixels(self, positions: np.ndarray) -> np.ndarray:
        """Where positions on the map, [units, 2], lie in the picture."""
        left = (WIDTH - (self.high - self.low)[0] * self.scale) / 2
        x, y = positions.T
        return np.column_stack(
            [left + (x - self.low[0]) * self.scale, HEADER + (self.high[1] - y) * self.scale]
        )


class Pen:
    """Draws on one panel, in the pixels of the finished clip."""

    def __init__(self, height: int, fonts: dict[int, Any]) -> None:
        self.image = Image.new("RGB", (WIDTH * ZOOM, height * ZOOM), PAPER)
        self._draw, self._fonts = ImageDraw.Draw(self.image), fonts

    def text(
        self, at: ArrayLike, text: str, size: int, colour: str = INK, anchor: str = "lm"
    ) -> None:
        """Write `text` at a point."""
        if size not in self._fonts:
            self._fonts[size] = ImageFont.load_default(size * ZOOM)
        self._draw.text(
            tuple(np.asarray(at) * ZOOM), " ".join(text.split()), colour, self._fonts[size], anchor
        )

    def disc(
        self, at: ArrayLike, radius: float, fill: str | None = None, ring: str | None = None
    ) -> None:
        """Draw a circle, with a fill, a ring or both."""
        x, y = np.asarray(at)
        box = [value * ZOOM for value in (x - radius, y - radius, x + radius, y + radius)]
        self._draw.ellipse(box, fill, ring, 3 * ZOOM)

    def box(self, left: float, top: float, right: float, bottom: float, fill: str) -> None:
        """Fill a rectangle."""
        self._draw.rectangle([value * ZOOM for value in (left, top, right, bottom)], fill)

    def line(self, start: np.ndarray, end: np.ndarray, colour: str) -> None:
        """Draw a straight line."""
        self._draw.line([*(start * ZOOM), *(end * ZOOM)], colour, ZOOM + 1)


def draw_clip(episodes: Sequence[Episode]) -> bytes:
    """Side by side. An episode that ends first holds its last moment."""
    ground, fonts = Ground.under(episodes), dict[int, Any]()
    lengths = [len(episode.moments.reward) for episode in episodes]
    frames, durations = [], []
    for time in range(max(lengths)):
        frame = Image.new("RGB", (WIDTH * len(episodes), HEADER + ground.height + FOOTER))
        times = [min(time, length - 1) for length in lengths]
        for place, (episode, now) in enumerate(zip(episodes, times, strict=True)):
            pen = Pen(frame.height, fonts)
            _draw_units(pen, ground, episode.moments, now)
            _draw_words(pen, episode, now, frame.height)
            frame.paste(pen.image.reduce(ZOOM), (WIDTH * place, 0))
        frames.append(frame.quantize(128, Image.Quantize.FASTOCTREE))
        is_forced = any(
            one.moments.forced[now].any()
            for one, now in zip(episodes, times, strict=True)
            if one.budget
        )
        durations.append(ATTACK_MILLISECONDS if is_forced else STEP_MILLISECONDS)
    clip = io.BytesIO()
    frames[0].save(
        clip,
        "GIF",
        save_all=True,
        append_images=frames[1:],
        duration=[*durations[:-1], END_MILLISECONDS],
        loop=0,
        comment=BLANK_SEAL,
    )
    return _sealed(clip.getvalue())


def is_own_clip(content: bytes) -> bool:
    """Whether `draw_clip` made it, and nobody has changed it since."""
    blank, seals = re.subn(rb"jromance [0-9a-f]{64}", BLANK_SEAL, content)
    return bool(seals) and _sealed(blank) == content


def _sealed(clip: bytes) -> bytes:
    """Its comment holds its own digest."""
    return clip.replace(BLANK_SEAL, b"jromance " + hashlib.sha256(clip).hexdigest().encode())


def _draw_units(pen: Pen, ground: Ground, moments: Moment, time: int) -> None:
    sketch = Sketch(*(None if part is None else np.asarray(part)[time] for part in moments.sketch))  # type: ignore[arg-type]
    corners = np.asarray(sketch.corners)
    (left, bottom), (right, top) = ground.pixels(corners.clip(ground.low, ground.high))
    pen.box(left, top, right, bottom, GROUND)
    places, agents = ground.pixels(np.asarray(sketch.positions)), moments.forced.shape[1]
    radii, letters = (
        np.maximum(np.asarray(sketch.radii) * ground.scale, 4),
        np.asarray(sketch.letters),
    )
    living = np.flatnonzero(sketch.health > 0)
    for unit in living:
        if (target := sketch.targets[unit]) in living:
            pen.line(places[unit], places[target], AGENT if unit < agents else OTHER)
    for unit in living:
        pen.disc(places[unit], radii[unit], AGENT if unit < agents else OTHER)
        pen.text(places[unit], chr(letters[unit]), max(round(1.3 * radii[unit]), 6), PAPER, "mm")
    bars = [
        (sketch.health, HEALTH),
        *([] if sketch.shields is None else [(sketch.shields, SHIELD)]),
    ]
    if sketch.shields is None and not (np.asarray(moments.sketch.health) % 1).any():
        bars = []  # In this game a unit is whole or gone.
    for unit in living:
        (x, y), radius = places[unit], radii[unit]
        for row, (shares, colour) in enumerate(bars):
            if (share := min(float(shares[unit]), 1)) >= 0:
                top = y - radius - 3 - 3 * row
                pen.box(x - radius, top, x + radius, top + 2, FAINT)
                pen.box(x - radius, top, x - radius + 2 * radius * share, top + 2, colour)
    for victims, colour, gap in ((moments.forced, FORCED, 6), (moments.misled, MISLED, 9)):
        for unit in np.intersect1d(np.flatnonzero(victims[time]), living):
            pen.disc(places[unit], radii[unit] + gap, ring=colour)


def _draw_words(pen: Pen, episode: Episode, time: int, height: int) -> None:
    moments = episode.moments
    is_over = time == len(moments.reward) - 1
    ending = {True: "won", False: "lost", None: "ended"}[episode.won]
    state = f"{ending} after {time} steps" if is_over else f"step {time + 1}"
    pen.text((MARGIN, 14), _shortened(episode.team, 24), 15)
    pen.text(
        (WIDTH - MARGIN, 14), f"{state}, return {moments.reward[:time].sum():.1f}", 12, anchor="rm"
    )
    pen.text((MARGIN, 33), _shortened(episode.caption, 66), 12, "#555555")
    pen.text((2 * MARGIN, HEADER + 12), _shortened(episode.caveat, 66), 12, OTHER)
    y, x = height - FOOTER / 2, MARGIN + 6.0
    limit = "" if episode.budget is None else f" of {episode.budget}"
    keys: list[tuple[str, dict[str, str]]] = [
        ("team", {"fill": AGENT}),
        ("others", {"fill": OTHER}),
    ]
    if moments.forced.any() or episode.budget is not None:
        keys.append((f"forced action: {moments.forced[: time + 1].sum()}{limit}", {"ring": FORCED}))
    if moments.misled.any():
        keys.append(("perturbed observation", {"ring": MISLED}))
    for label, style in keys:
        pen.disc((x, y), 6, **style)
        pen.text((x + 10, y), label, 12)
        x += 32 + 5.6 * len(label)


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"...{text[3 - length :]}"
