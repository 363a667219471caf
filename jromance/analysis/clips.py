"""Episodes as a GIF, an MP4 or a strip of frames. Each carries a seal, by which it is known."""

import hashlib
import io
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from jromance.analysis.frames import ZOOM, Episode, Ground, draw_frame
from jromance.utils.errors import InputError

TICK_MILLISECONDS = 140
ATTACK_TICKS, END_TICKS = 5, 14
"""A forced action stays long enough to be read."""
BLANK_SEAL = b"jromance " + b"0" * 64


def gif(episodes: Sequence[Episode]) -> bytes:
    """Side by side. An episode that ends first holds its last moment."""
    frames, durations, clip = [], [], io.BytesIO()
    for frame, ticks in _film(episodes):
        frames.append(frame.reduce(ZOOM).quantize(128, Image.Quantize.FASTOCTREE))
        durations.append(ticks * TICK_MILLISECONDS)
    options = {"append_images": frames[1:], "duration": durations, "comment": BLANK_SEAL}
    frames[0].save(clip, "GIF", save_all=True, loop=0, **options)
    return _sealed(clip.getvalue())


def require_ffmpeg() -> str:
    """The path of the program that writes MP4."""
    if not (program := shutil.which("ffmpeg")):
        raise InputError("an MP4 needs the program ffmpeg; install it, or name a .gif or a .png")
    return program


def mp4(episodes: Sequence[Episode]) -> bytes:
    """The same at twice the size, in H.264."""
    with tempfile.TemporaryDirectory() as folder:
        count = 0
        for frame, ticks in _film(episodes):
            frame.save(first := Path(folder, f"{count}.png"), compress_level=1)
            for repeat in range(1, ticks):
                shutil.copy(first, Path(folder, f"{count + repeat}.png"))
            count += ticks
        words = f"-v error -framerate 1000/{TICK_MILLISECONDS} -i %d.png -c:v libx264"
        words += " -pix_fmt yuv420p -movflags +faststart -metadata"
        command = [require_ffmpeg(), *words.split(), f"comment={BLANK_SEAL.decode()}", "clip.mp4"]
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            raise OSError(f"ffmpeg failed: {' '.join(done.stderr.decode().split())[:200]}")
        return _sealed(Path(folder, "clip.mp4").read_bytes())


def strip(episodes: Sequence[Episode], times: Sequence[Sequence[int]]) -> bytes:
    """A PNG with a row for each episode, which shows it at its `times`."""
    ground = Ground.under(episodes)
    picture = _tiled(
        [
            [draw_frame(one, ground, time) for time in own]
            for one, own in zip(episodes, times, strict=True)
        ]
    )
    words, content = PngImagePlugin.PngInfo(), io.BytesIO()
    words.add_text("jromance", hashlib.sha256(picture.tobytes()).hexdigest())
    picture.save(content, "PNG", pnginfo=words)
    return content.getvalue()


def telling_times(episode: Episode, count: int) -> list[int]:
    """Steps that are spread over the attack, and then the end. Others fill in if those are few."""
    moments = episode.moments

    def spread(times: np.ndarray, wanted: int) -> np.ndarray:
        places = np.linspace(0, len(times) - 1, min(wanted, len(times)))
        return times[places.round().astype(int)]

    attacked = spread(np.flatnonzero((moments.forced | moments.misled).any(1)), count - 1)
    others = spread(np.setdiff1d(np.arange(episode.end), attacked), count - 1 - len(attacked))
    return sorted([*attacked.tolist(), *others.tolist(), episode.end])


def is_own_clip(content: bytes) -> bool:
    """Whether it was made here, and nobody has changed it since."""
    if content.startswith(b"\x89PNG"):  # Its checksums would not let a seal be filled in later.
        try:
            picture = Image.open(io.BytesIO(content))
            seal = picture.info.get("jromance")
            return bool(seal) and seal == hashlib.sha256(picture.tobytes()).hexdigest()
        except (OSError, Image.DecompressionBombError):
            return False
    blank, seals = re.subn(rb"jromance [0-9a-f]{64}", BLANK_SEAL, content)
    return bool(seals) and _sealed(blank) == content


def _sealed(clip: bytes) -> bytes:
    """Its comment holds its own digest."""
    return clip.replace(BLANK_SEAL, b"jromance " + hashlib.sha256(clip).hexdigest().encode())


def _film(episodes: Sequence[Episode]) -> Iterator[tuple[Image.Image, int]]:
    """Each frame, and the ticks for which it stays."""
    ground, end = Ground.under(episodes), max(episode.end for episode in episodes)
    for time in range(end + 1):
        is_forced = any(
            one.moments.forced[min(time, one.end)].any() for one in episodes if one.budget
        )
        frame = _tiled([[draw_frame(episode, ground, time) for episode in episodes]])
        yield frame, END_TICKS if time == end else ATTACK_TICKS if is_forced else 1


def _tiled(rows: list[list[Image.Image]]) -> Image.Image:
    width, height = rows[0][0].size
    picture = Image.new("RGB", (width * max(map(len, rows)), height * len(rows)), "white")
    for row, frames in enumerate(rows):
        for place, frame in enumerate(frames):
            picture.paste(frame, (width * place, height * row))
    return picture
