"""Plays an Atari game for Fathomer, over the socket that is standard input.

The arguments are the game's name in lower-case letters and digits, a seed, and perhaps a ROM.
The first line sent is `ready ACTIONS HEIGHT WIDTH`, or says why not. Each request is then two
bytes: an action, or NEW_GAME, and a number of frames. Each answer is HEADER and a grey screen.
"""

from __future__ import annotations

import difflib
import signal
import socket
import struct
import sys
from pathlib import Path

NEW_GAME = 255
HEADER = struct.Struct("<ii?")  # points, lives, game over
# An emulator that is stuck cannot notice that Fathomer has gone, so an alarm ends it.
STUCK_SECONDS = 120


def serve(channel: socket.socket, game: str, seed: int, rom: Path | None) -> None:
    def say(line: str) -> None:
        channel.sendall(" ".join(line.split()).encode(errors="replace") + b"\n")

    try:
        import numpy as np
        from ale_py import Action, ALEInterface, LoggerMode, roms
        from ale_py.roms import get_all_rom_ids
    except ImportError as error:
        return say(f"missing {error}")

    if rom is None:
        names = {name.replace("_", ""): name for name in get_all_rom_ids()}
        if game not in names:
            close = [names[name] for name in difflib.get_close_matches(game, names)]
            return say(f"unknown choose from {', '.join(close or sorted(names.values()))}")
        rom = roms.get_rom_path(names[game])
    if rom is None or ALEInterface.isSupportedROM(rom) is None:
        return say("unsupported")

    ALEInterface.setLoggerMode(LoggerMode.Error)
    ale = ALEInterface()
    ale.setInt("random_seed", seed)
    ale.setFloat("repeat_action_probability", 0.0)
    ale.loadROM(rom)
    actions = ale.getMinimalActionSet()
    height, width = ale.getScreenDims()
    say(f"ready {len(actions)} {height} {width}")

    screen = np.zeros((height, width), np.uint8)
    latest = np.zeros_like(screen)
    requests = channel.makefile("rb")
    while True:
        signal.alarm(0)
        request = requests.read(2)
        if len(request) < 2:
            return None
        signal.alarm(STUCK_SECONDS)
        choice, frames = request
        if choice == NEW_GAME:
            ale.reset_game()
        action = Action.NOOP if choice == NEW_GAME else actions[choice]
        screen.fill(0)
        points, is_over = 0, False
        while frames > 0 and not is_over:
            points += ale.act(action)
            is_over = ale.game_over()
            frames -= 1
            if frames < 2 or is_over:
                ale.getScreenGrayscale(latest)
                np.maximum(screen, latest, out=screen)
        channel.sendall(HEADER.pack(points, ale.lives(), is_over) + screen.tobytes())


if __name__ == "__main__":
    signal.alarm(STUCK_SECONDS)
    name, number, *given = sys.argv[1:]
    serve(socket.socket(fileno=0), name, int(number), Path(given[0]) if given else None)
