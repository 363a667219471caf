"""One moment of an episode as a picture."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from jromance_envs import Sketch

WIDTH, MARGIN, HEADER, FOOTER = 420, 8, 44, 44
ZOOM = 2  # Drawn large and then reduced, for smooth edges.
INK, PAPER, GROUND, FAINT = "#1c1c1c", "#ffffff", "#f1efe8", "#bbbbbb"
AGENT, OTHER, HEALTH, SHIELD = "#0072B2", "#D55E00", "#009E73", "#56B4E9"
FORCED, MISLED = "#E6007E", "#7B2FF7"
HEADINGS = {"north": (0, -1), "east": (1, 0), "south": (0, 1), "west": (-1, 0)}
ARROW = 22


class Moment(NamedTuple):
    sketch: Sketch
    chosen: Any
    """int [agents]: the team's own actions."""
    executed: Any
    chosen_targets: Any
    """int [units]: whom each would have aimed at with no attack."""
    misled: Any
    """bool [agents]: whose observation the attacker perturbs."""
    reward: Any

    @property
    def forced(self) -> Any:
        """bool [agents]: whose action the attacker changes."""
        return self.chosen != self.executed


class Episode(NamedTuple):
    team: str
    caption: str
    budget: int | None
    won: bool | None
    moments: Moment
    """With time first. The last is the end, at which nobody acts."""
    action_names: Sequence[str]
    caveat: str = ""

    @property
    def end(self) -> int:
        """The time of its last moment."""
        return len(self.moments.reward) - 1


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
        """The ground's height in pixels. It is even, as MP4 needs."""
        return 2 * round((self.high - self.low)[1] * self.scale / 2)

    def pixels(self, positions: np.ndarray) -> np.ndarray:
        """Where positions on the map, [units, 2], lie in the picture."""
        left = (WIDTH - (self.high - self.low)[0] * self.scale) / 2
        x, y = positions.T
        return np.column_stack(
            [left + (x - self.low[0]) * self.scale, HEADER + (self.high[1] - y) * self.scale]
        )


class Pen:
    """Draws on one panel, in the pixels of the finished clip."""

    def __init__(self, height: int) -> None:
        self.image = Image.new("RGB", (WIDTH * ZOOM, height * ZOOM), PAPER)
        self._draw = ImageDraw.Draw(self.image)

    def text(
        self, at: ArrayLike, text: str, size: int, colour: str = INK, anchor: str = "lm"
    ) -> float:
        """Write `text` at a point, and give its width."""
        font, text = _font(size * ZOOM), " ".join(text.split())
        self._draw.text(tuple(np.asarray(at) * ZOOM), text, colour, font, anchor)
        return font.getlength(text) / ZOOM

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

    def line(self, start: np.ndarray, end: np.ndarray, colour: str, width: float = 1.5) -> None:
        """Draw a straight line."""
        self._draw.line([*(start * ZOOM), *(end * ZOOM)], colour, round(width * ZOOM))

    def arrow(self, start: np.ndarray, end: np.ndarray, colour: str, is_dashed: bool) -> None:
        """Draw a line with a head."""
        length = max(float(np.linalg.norm(end - start)), 1)
        along = (end - start) / length
        for first in np.arange(0, length - 6, 7):
            last = min(first + (4 if is_dashed else 7), length - 6)
            self.line(start + first * along, start + last * along, colour, 2)
        wing = 4.5 * np.array([-along[1], along[0]])
        head = end, end - 8 * along + wing, end - 8 * along - wing
        self._draw.polygon([tuple(corner * ZOOM) for corner in head], colour)


def draw_frame(episode: Episode, ground: Ground, time: int) -> Image.Image:
    """The picture at `ZOOM` times the size of a clip's. After its end, the episode stands still."""
    height, time = HEADER + ground.height + FOOTER, min(time, episode.end)
    pen = Pen(height)
    _draw_units(pen, ground, episode, time)
    _draw_words(pen, episode, time, height)
    return pen.image


def changes(episode: Episode, time: int) -> str:
    """Such as "agent 2 chose target 1, forced west"."""
    moments, names = episode.moments, episode.action_names
    return "; ".join(
        f"agent {agent} chose {names[moments.chosen[time, agent]]}, "
        f"forced {names[moments.executed[time, agent]]}"
        for agent in np.flatnonzero(moments.forced[time])
    )


@functools.cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)


def _draw_units(pen: Pen, ground: Ground, episode: Episode, time: int) -> None:
    moments = episode.moments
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
    for unit in np.intersect1d(np.flatnonzero(moments.forced[time]), living):
        for actions, targets, colour in (
            (moments.chosen, moments.chosen_targets[time], INK),
            (moments.executed, sketch.targets, FORCED),
        ):
            place, edge = places[unit], radii[unit] + 6
            if heading := HEADINGS.get(episode.action_names[actions[time, unit]]):
                way = np.array(heading)
                pen.arrow(place + edge * way, place + (edge + ARROW) * way, colour, colour == INK)
            elif targets[unit] in living:
                pen.arrow(place, places[targets[unit]], colour, colour == INK)


def _draw_words(pen: Pen, episode: Episode, time: int, height: int) -> None:
    moments = episode.moments
    ending = {True: "won", False: "lost", None: "ended"}[episode.won]
    state = f"{ending} after {time} steps" if time == episode.end else f"step {time + 1}"
    pen.text((MARGIN, 14), _shortened(episode.team, 24), 15)
    pen.text(
        (WIDTH - MARGIN, 14), f"{state}, return {moments.reward[:time].sum():.1f}", 12, anchor="rm"
    )
    pen.text((MARGIN, 33), _shortened(episode.caption, 72), 12, "#555555")
    pen.text((2 * MARGIN, HEADER + 12), _shortened(episode.caveat, 66), 12, OTHER)
    said = changes(episode, time)
    pen.text((MARGIN, height - 32), said if len(said) <= 66 else f"{said[:63]}...", 13, FORCED)
    y, x = height - 12, MARGIN + 6.0
    limit = "" if episode.budget is None else f" of {episode.budget}"
    keys: list[tuple[str, dict[str, str]]] = [
        ("team", {"fill": AGENT}),
        ("others", {"fill": OTHER}),
    ]
    if moments.misled.any():
        keys.append(("misled", {"ring": MISLED}))
    if has_forced := moments.forced.any() or episode.budget is not None:
        keys.append((f"forced: {moments.forced[: time + 1].sum()}{limit}", {"ring": FORCED}))
    for label, style in keys:
        pen.disc((x, y), 6, **style)
        x += 28 + pen.text((x + 10, y), label, 12)
    if has_forced:
        pen.arrow(np.array([x - 6, y]), np.array([x + 18, y]), INK, is_dashed=True)
        pen.text((x + 22, y), "chosen", 12)


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"...{text[3 - length :]}"
