"""Ten pictures, each with a question. They use no font, so that they are the same everywhere.

`pictures.py NAME FILE` writes one.
"""

import io
import sys
from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image
from PIL.ImageDraw import ImageDraw


def circle(draw: ImageDraw) -> None:
    draw.ellipse((200, 120, 440, 360), fill="red")


def shapes(draw: ImageDraw) -> None:
    draw.rectangle((60, 200, 260, 400), fill="blue")
    draw.polygon([(420, 400), (620, 400), (520, 200)], fill="green")


def house(draw: ImageDraw) -> None:
    draw.rectangle((0, 0, 1024, 560), fill="skyblue")
    draw.rectangle((0, 560, 1024, 768), fill="green")
    draw.ellipse((820, 50, 950, 180), fill="yellow")
    draw.rectangle((300, 350, 680, 620), fill="wheat")
    draw.polygon([(260, 350), (720, 350), (490, 170)], fill="darkred")
    draw.rectangle((450, 480, 530, 620), fill="saddlebrown")


def bars(draw: ImageDraw) -> None:
    draw.line([(60, 30), (60, 460), (860, 460)], fill="black", width=4)
    for i, (height, colour) in enumerate([(120, "red"), (380, "blue"), (240, "orange")]):
        draw.rectangle((130 + 240 * i, 458 - height, 280 + 240 * i, 458), fill=colour)


def flag(draw: ImageDraw) -> None:
    for i, colour in enumerate(["navy", "white", "red"]):
        draw.rectangle((300 * i, 0, 300 * (i + 1), 600), fill=colour)


def lights(draw: ImageDraw) -> None:
    draw.rounded_rectangle((70, 60, 330, 840), 40, fill="black")
    for i, colour in enumerate(["red", "yellow", "lime"]):
        draw.ellipse((110, 110 + 250 * i, 290, 290 + 250 * i), fill=colour)


def face(draw: ImageDraw) -> None:
    draw.ellipse((8, 8, 120, 120), fill="gold", outline="black", width=2)
    for x in (40, 76):
        draw.ellipse((x, 40, x + 12, 56), fill="black")
    draw.arc((32, 40, 96, 100), 20, 160, fill="black", width=4)


def board(draw: ImageDraw) -> None:
    for square in range(64):
        x, y = square % 8 * 256, square // 8 * 256
        if (square + square // 8) % 2:
            draw.rectangle((x, y, x + 255, y + 255), fill="black")


def dots(draw: ImageDraw) -> None:
    for i in range(4):
        draw.ellipse((80 + 380 * i, 60, 260 + 380 * i, 240), fill="purple")


def tree(draw: ImageDraw) -> None:
    draw.rectangle((0, 0, 4032, 2300), fill="lightblue")
    draw.rectangle((0, 2300, 4032, 3024), fill="olivedrab")
    draw.rectangle((1850, 1500, 2150, 2600), fill="saddlebrown")
    draw.ellipse((1250, 450, 2750, 1800), fill="darkgreen")


@dataclass
class Picture:
    paint: Callable[[ImageDraw], None]
    size: tuple[int, int]
    kind: str
    question: str

    def file(self, mark: int = 0) -> bytes:
        """Files with different marks differ in a small square at the top left."""
        picture = Image.new("RGB", self.size, "white")
        draw = ImageDraw(picture)
        self.paint(draw)
        if mark:
            draw.rectangle((0, 0, 15, 15), fill=(mark * 40 % 256, mark * 7 % 256, 0))
        file = io.BytesIO()
        picture.save(file, self.kind)
        return file.getvalue()


PICTURES = {
    picture.paint.__name__: picture
    for picture in [
        Picture(circle, (640, 480), "PNG", "What shape and colour is this?"),
        Picture(shapes, (700, 600), "PNG", "Which shapes are in the picture?"),
        Picture(house, (1024, 768), "JPEG", "Describe this picture."),
        Picture(bars, (900, 500), "PNG", "Which bar is the tallest?"),
        Picture(flag, (900, 600), "GIF", "Which colours does this flag have?"),
        Picture(lights, (400, 900), "WEBP", "What is this?"),
        Picture(face, (128, 128), "PNG", "How does this face feel?"),
        Picture(board, (2048, 2048), "PNG", "Describe the pattern."),
        Picture(dots, (1500, 300), "PNG", "Describe this picture."),
        Picture(tree, (4032, 3024), "JPEG", "Describe this picture."),
    ]
}

if __name__ == "__main__":
    with open(sys.argv[2], "wb") as out:
        out.write(PICTURES[sys.argv[1]].file())
