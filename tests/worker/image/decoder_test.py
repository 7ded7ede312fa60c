"""Runs drover-image on files that Pillow writes, and compares its pixels with Pillow's."""

import io
import os
import pathlib
import random
import socket
import struct
import subprocess
import sys
import tempfile
import unittest
import zlib

from grpc_tools import protoc
from PIL import Image, ImageChops, ImageDraw, ImageOps, ImageStat

PROGRAM = sys.argv.pop(1)
PROTO = pathlib.Path(__file__).parents[3] / "proto/drover/wire/v1"
with tempfile.TemporaryDirectory() as generated:
    protoc.main(["protoc", f"-I{PROTO}", f"--python_out={generated}", "image.proto"])
    sys.path.append(generated)
    import image_pb2


def run(file, size=4096, **options):
    command = image_pb2.DecodeImage(file=file, size=size, **options).SerializeToString()
    ours, theirs = socket.socketpair()
    with ours, theirs:
        child = subprocess.Popen(["sh", "-c", 'exec "$0" 3<&0', PROGRAM], stdin=theirs)
        theirs.close()
        ours.sendall(struct.pack("<I", len(command)) + command)
        with ours.makefile("rb") as answer:
            frame = answer.read()
    assert child.wait() == os.EX_OK
    return image_pb2.DecodedImage.FromString(frame[4:])


def picture_of(bitmap):
    return Image.frombytes("RGB", (bitmap.width, bitmap.height), bitmap.rgb)


def scene(size=(120, 80)):
    """Differs under every turn and flip."""
    picture = Image.linear_gradient("L").resize(size).convert("RGB")
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, 0, size[0] // 3, size[1] // 4), fill="red")
    draw.ellipse((size[0] // 2, size[1] // 3, size[0] - 5, size[1] - 9), fill=(20, 90, 220))
    return picture


def saved(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def on_white(file):
    picture = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")


def png_of(width, height, depth, colour_type, data, interlace=0):
    def chunk(name, body):
        checksum = struct.pack(">I", zlib.crc32(name + body))
        return struct.pack(">I", len(body)) + name + body + checksum

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlace)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(data)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def all_kinds():
    plain, sheer = scene(), scene().convert("RGBA")
    sheer.putalpha(Image.radial_gradient("L").resize(plain.size))
    frames = {"save_all": True, "append_images": [plain.rotate(180)]}
    return {
        "JPEG": saved(plain, "JPEG"),
        "progressive JPEG": saved(plain, "JPEG", progressive=True),
        "grey JPEG": saved(plain.convert("L"), "JPEG"),
        "CMYK JPEG": saved(Image.merge("CMYK", sheer.split()), "JPEG"),
        "PNG": saved(plain, "PNG"),
        "PNG with alpha": saved(sheer, "PNG"),
        "grey PNG with alpha": saved(sheer.convert("LA"), "PNG"),
        "1-bit PNG": saved(plain.convert("1"), "PNG"),
        "palette PNG": saved(plain.quantize(16), "PNG", transparency=3),
        "interlaced PNG": png_of(2, 2, 8, 0, bytes([0, 10, 0, 90, 0, 170, 250]), interlace=1),
        "animated PNG": saved(plain, "PNG", **frames),
        "WebP": saved(plain, "WEBP"),
        "lossless WebP with alpha": saved(sheer, "WEBP", lossless=True),
        "animated WebP": saved(plain, "WEBP", **frames),
        "GIF": saved(plain, "GIF", interlace=False),
        "interlaced GIF": saved(plain.quantize(16), "GIF", interlace=True, transparency=3),
        "animated GIF": saved(plain, "GIF", **frames),
    }


class Decoder(unittest.TestCase):
    def assert_close(self, bitmap, expected, mean_error=0.1):
        self.assertEqual((bitmap.width, bitmap.height), expected.size)
        difference = ImageChops.difference(picture_of(bitmap), expected)
        self.assertLess(max(ImageStat.Stat(difference).mean), mean_error)

    def test_every_kind_of_file_gives_the_pixels_that_pillow_gives(self):
        for name, file in all_kinds().items():
            with self.subTest(name):
                self.assert_close(run(file).pixels, on_white(file))

    def test_16_bit_samples_keep_their_brightness(self):
        grey = png_of(2, 1, 16, 0, b"\0" + struct.pack(">2H", 0x4040, 0xFFFF))
        self.assertEqual(list(run(grey).pixels.rgb), [64] * 3 + [255] * 3)
        colour = png_of(1, 1, 16, 2, b"\0" + struct.pack(">3H", 0x1010, 0x8080, 0xC0C0))
        self.assertEqual(list(run(colour).pixels.rgb), [16, 128, 192])

    def test_exif_turns_it_upright(self):
        for kind in ("JPEG", "PNG", "WEBP"):
            for orientation in range(1, 9):
                exif = Image.Exif()
                exif[0x112] = orientation
                file = saved(scene(), kind, exif=exif)
                with self.subTest(kind=kind, orientation=orientation):
                    self.assert_close(run(file).pixels, on_white(file))

    def test_stray_bytes_in_a_webcams_jpeg_are_harmless(self):
        file = saved(scene(), "JPEG")
        self.assert_close(run(file.replace(b"\xff\xda", b"\0\0\xff\xda", 1)).pixels, on_white(file))

    def test_a_phones_photo_is_shrunk_and_tiled_as_transformers_does_it(self):
        exif = Image.Exif()
        exif[0x112] = 6
        file = saved(scene((4032, 2268)), "JPEG", exif=exif)
        decoded = run(file, size=2048, tile=512)
        expected = on_white(file).resize((1152, 2048), Image.LANCZOS)
        expected = expected.resize((1536, 2048), Image.LANCZOS)
        self.assert_close(decoded.pixels, expected, 0.3)
        self.assert_close(decoded.overview, expected.resize((512, 512), Image.LANCZOS), 0.3)
        shrunk = Image.open(io.BytesIO(run(file, size=1024, as_png=True).png))
        self.assertEqual(shrunk.size, (768, 1365))

    def test_the_smallest_and_narrowest_images_can_be_scaled(self):
        for size in ((1, 1), (200, 1), (1, 200), (3, 2), (20000, 100)):
            file = saved(Image.new("RGB", size, "red"), "PNG")
            for options in ({"size": 64}, {"size": 64, "tile": 512}, {"size": 2048, "tile": 512}):
                with self.subTest(image=size, **options):
                    pixels = picture_of(run(file, **options).pixels)
                    self.assertEqual([colour for _, colour in pixels.getcolors()], [(255, 0, 0)])

    def test_a_file_that_is_cut_off_is_refused_with_its_format(self):
        for name, file in all_kinds().items():
            with self.subTest(name):
                error = run(file[: len(file) // 4]).error
                self.assertRegex(error, "is a (JPEG|PNG|WebP|GIF) file that cannot be decoded: .")

    def test_other_files_are_named(self):
        for file, words in (
            (saved(scene(), "BMP"), "is a BMP file; send"),
            (saved(scene(), "TIFF"), "is a TIFF file"),
            (b"\0\0\0\x18ftypheic", "is a HEIC"),
            (b"<html>\n\xff", r'starts with "<html>\n\xff"'),
        ):
            self.assertIn(words, run(file).error)

    def test_limits_are_checked_from_the_header_alone(self):
        self.assertIn("limit is 64 megapixels", run(png_of(9000, 9000, 8, 2, b"")).error)
        self.assertIn("at most 200 times as long", run(png_of(201, 1, 8, 2, b"")).error)
        jpeg = saved(scene(), "JPEG").replace(struct.pack(">2H", 80, 120), b"\xfd\0\xfd\0", 1)
        self.assertIn("has 64768 by 64768 pixels", run(jpeg).error)
        gif = saved(scene(), "GIF")
        self.assertIn("has 65535 by 65535 pixels", run(gif[:6] + b"\xff" * 4 + gif[10:]).error)

    def test_random_damage_gives_an_error_or_whole_pixels(self):
        chance = random.Random(1)
        for name, file in all_kinds().items():
            for _ in range(8):
                damaged = bytearray(file)
                for _ in range(3):
                    damaged[chance.randrange(min(len(file), 400))] = chance.randrange(256)
                decoded = run(bytes(damaged), size=64)
                with self.subTest(name):
                    self.assertTrue(decoded.error or picture_of(decoded.pixels).width > 0)


unittest.main()
