import base64
import random
import struct
import zlib

import pytest

from shellkeep.content.pictures import MAX_PICTURE_BYTES, read_header
from tests.support.agent import audit_events, connect, environment

# Black, of 3 x 2 pixels, as Pillow saves them.
SAMPLES = {
    "jpeg": (
        "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAP//////////////////////////////////////////////////////////////////"
        "////////////////////wAALCAACAAMBAREA/8QAFAABAAAAAAAAAAAAAAAAAAAAA//EABQQAQAAAAAAAAAAAAAAAAAAAAD/2gAI"
        "AQEAAD8AN//Z"
    ),
    "gif": (
        "R0lGODdhAwACAIcAAAAAAAEBAQICAgMDAwQEBAUFBQYGBgcHBwgICAkJCQoKCgsLCwwMDA0NDQ4ODg8PDxAQEBERERISEhMTExQU"
        "FBUVFRYWFhcXFxgYGBkZGRoaGhsbGxwcHB0dHR4eHh8fHyAgICEhISIiIiMjIyQkJCUlJSYmJicnJygoKCkpKSoqKisrKywsLC0t"
        "LS4uLi8vLzAwMDExMTIyMjMzMzQ0NDU1NTY2Njc3Nzg4ODk5OTo6Ojs7Ozw8PD09PT4+Pj8/P0BAQEFBQUJCQkNDQ0REREVFRUZG"
        "RkdHR0hISElJSUpKSktLS0xMTE1NTU5OTk9PT1BQUFFRUVJSUlNTU1RUVFVVVVZWVldXV1hYWFlZWVpaWltbW1xcXF1dXV5eXl9f"
        "X2BgYGFhYWJiYmNjY2RkZGVlZWZmZmdnZ2hoaGlpaWpqamtra2xsbG1tbW5ubm9vb3BwcHFxcXJycnNzc3R0dHV1dXZ2dnd3d3h4"
        "eHl5eXp6ent7e3x8fH19fX5+fn9/f4CAgIGBgYKCgoODg4SEhIWFhYaGhoeHh4iIiImJiYqKiouLi4yMjI2NjY6Ojo+Pj5CQkJGR"
        "kZKSkpOTk5SUlJWVlZaWlpeXl5iYmJmZmZqampubm5ycnJ2dnZ6enp+fn6CgoKGhoaKioqOjo6SkpKWlpaampqenp6ioqKmpqaqq"
        "qqurq6ysrK2tra6urq+vr7CwsLGxsbKysrOzs7S0tLW1tba2tre3t7i4uLm5ubq6uru7u7y8vL29vb6+vr+/v8DAwMHBwcLCwsPD"
        "w8TExMXFxcbGxsfHx8jIyMnJycrKysvLy8zMzM3Nzc7Ozs/Pz9DQ0NHR0dLS0tPT09TU1NXV1dbW1tfX19jY2NnZ2dra2tvb29zc"
        "3N3d3d7e3t/f3+Dg4OHh4eLi4uPj4+Tk5OXl5ebm5ufn5+jo6Onp6erq6uvr6+zs7O3t7e7u7u/v7/Dw8PHx8fLy8vPz8/T09PX1"
        "9fb29vf39/j4+Pn5+fr6+vv7+/z8/P39/f7+/v///ywAAAAAAwACAAAIBgABCBwYEAA7"
    ),
    "webp": ("UklGRiQAAABXRUJQVlA4IBgAAAAwAQCdASoDAAIAAUAmJaQAA3AA/v02aAA="),
    "webp lossless": ("UklGRhoAAABXRUJQVlA4TA4AAAAvAkAAAAcQEf0PRET/Aw=="),
    "webp extended": (
        "UklGRkYAAABXRUJQVlA4WAoAAAAQAAAAAgAAAQAAQUxQSAcAAAAAAAAAAAAAAFZQOCAYAAAAMAEAnQEqAwACAAFAJiWkAANwAP79NmgA"
    ),
}


def png(width, height):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rng = random.Random(1)
    rows = b"".join(b"\0" + rng.randbytes(width) for _ in range(height))
    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


@pytest.mark.parametrize("kind", ["png", *SAMPLES])
def test_a_whole_picture_is_told_from_every_part_of_it(kind):
    data = png(3, 2) if kind == "png" else base64.b64decode(SAMPLES[kind])
    assert read_header(data) == (kind.split()[0], 3, 2)
    assert not any(read_header(data[:end]) for end in range(len(data) - 4))


@pytest.mark.parametrize("name", ["shot.PNG", "no-ending"])
async def test_a_picture_arrives_whole_from_every_place(files, name):
    data = png(800, 600)
    await files.apply(await files.plan_write(name, content=base64.b64encode(data).decode(), encoding="base64"))
    assert base64.b64decode((await files.read(name)).base64) == data


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (lambda: png(2000, MAX_PICTURE_BYTES // 2000), "over the limit of 3 MB"),
        (lambda: png(8001, 1), "8001 x 1 pixels, over the limit"),
        (lambda: png(30, 30)[:-20], "damaged or unfinished"),
        (lambda: b"GIF89a is a format;\n", "1\tGIF89a is a format;"),
    ],
)
async def test_what_cannot_be_shown_is_named(local, folder, data, said):
    (folder / "a.png").write_bytes(data())
    assert said in await local.read("a.png")


async def test_a_client_gets_image_content_and_the_log_only_its_caption(tmp_path):
    (tmp_path / "a.png").write_bytes(data := png(30, 20))
    async with connect(environment(tmp_path)) as agent:
        reply = await agent.client.call_tool("server_file_read", {"path": str(tmp_path / "a.png")})
    text, image = reply.content
    assert (image.type, image.mime_type, base64.b64decode(image.data)) == ("image", "image/png", data)
    assert "30 x 20 pixels" in text.text and reply.structured_content == {"status": "done", "result": text.text}
    assert image.data[:40] not in str(audit_events(tmp_path / "state"))
