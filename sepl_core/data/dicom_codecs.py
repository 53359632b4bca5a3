"""A pydicom plugin for the JPEG family. Of pydicom's own, only a GPL one reads all of it."""

from typing import Any

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels import get_decoder

PLUGIN = "sepl"
END_OF_IMAGE = b"\xff\xd9"
JPEG_2000 = (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
SYNTAXES = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *JPEG_2000)


def pixel_array(dataset: Any) -> np.ndarray:
    """Always by the same codec, whatever else is installed, so that every machine sees the same pixels."""
    syntax = dataset.file_meta.TransferSyntaxUID
    decoder = get_decoder(syntax)
    return decoder.as_array(dataset, decoding_plugin=PLUGIN if is_available(syntax) else "")[0]


def is_available(syntax: str) -> bool:
    return syntax in SYNTAXES


def decode_frame(source: bytes, runner: Any) -> bytes:
    if runner.transfer_syntax in JPEG_2000:
        frame = imagecodecs.jpeg2k_decode(source)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):  # the codec has undone these
            runner.set_option("photometric_interpretation", "RGB")
    elif runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        frame = imagecodecs.jpegls_decode(source)
    elif END_OF_IMAGE in source:
        unchanged = "RGB" if runner.samples_per_pixel == 3 else None  # pydicom converts the colours afterwards
        frame = imagecodecs.jpeg8_decode(source, colorspace=unchanged, outcolorspace=unchanged)
    else:
        raise EOFError("libjpeg would fill the missing rows with grey")
    runner.set_option("bits_allocated", 8 * frame.itemsize)
    runner.set_option("planar_configuration", 0)
    return frame.tobytes()


for _syntax in SYNTAXES:
    get_decoder(_syntax).add_plugin(PLUGIN, (__name__, "decode_frame"))
