"""Keep GDAL to local files, although a virtual raster or a sidecar can name a URL."""

import os
import re
from collections.abc import Callable, Iterator
from typing import Any
from xml.etree import ElementTree

from .raster import ImageFileError

# The drivers that read their samples from the file itself or from one beside it, and VRT.
# Those of services, tile indices and catalogues are left out.
LOCAL_DRIVERS = """
    VRT GTiff PNG JPEG JP2OpenJPEG WEBP GIF BMP PNM netCDF HDF5 HDF5Image BAG GRIB NITF HFA PCIDSK
    GPKG MBTiles AAIGrid GRASSASCIIGrid AIG DTED SRTMHGT USGSDEM GSAG GSBG GS7BG GXF ZMap XYZ BT
    ISIS2 ISIS3 PDS PDS4 VICAR ERS RST RMF SAGA ILWIS PCRaster LAN FAST CEOS SAR_CEOS L1B BSB KRO
    RRASTER ROI_PAC ISCE PAux GenBin MFF ENVI EHdr
""".split()  # noqa: SIM905

# For any reference that is not checked here: no remote file is allowed, and a request fails
# before it connects, because the proxy's address is invalid.
OFFLINE_OPTIONS = {
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_HTTP_PROXY": "offline://",
    "GDAL_HTTPS_PROXY": "offline://",
    "GDAL_VRT_ENABLE_PYTHON": "NO",
    "VRT_NUM_THREADS": "1",  # rasterio sets options for the calling thread
}

# GDAL ignores the case of a name, and accepts an attribute in place of an element.
_REFERENCE_NAME = re.compile(
    r"source(filename|dataset)|dempath|[xy]_dataset|overview_file|root_path|.*dataset_filename.*",
    re.IGNORECASE,
)
_SUBDATASET = re.compile(r'(?:NETCDF|HDF5):"(.+)":[^:"]+', re.IGNORECASE)
_HEADER_SIZE = 1024  # the bytes by which GDAL identifies a format


def check_sources_are_local(name: str, open_dataset: Callable[..., Any]) -> None:
    """If `name` is a VRT, refuse it unless all its sources, at any depth, are local images."""
    pending, checked = [name] if is_vrt(name) else [], set()
    while pending:
        for reference, path, is_raw in iterate_vrt_sources(pending.pop()):
            if "://" in path or not os.path.isfile(path):
                raise ImageFileError(f"{name} refers to {reference}, which is not a local file")
            if is_raw or os.path.realpath(path) in checked:
                continue
            checked.add(os.path.realpath(path))
            if is_vrt(path):
                pending.append(path)
                continue
            try:
                with open_dataset(os.path.abspath(path)):
                    pass
            except OSError as error:
                raise ImageFileError(
                    f"{name} refers to {reference}, which is not a local image ({error})"
                ) from error


def is_vrt(path: str) -> bool:
    """Return whether GDAL would identify the file as a VRT."""
    with open(path, "rb") as file:
        return b"<VRTDataset" in file.read(_HEADER_SIZE).partition(b"\0")[0]


def iterate_vrt_sources(vrt: str) -> Iterator[tuple[str, str, bool]]:
    """Yield each reference in `vrt`, the path of its file, and whether that holds raw samples."""
    for reference, is_relative, is_raw in _iterate_references(vrt):
        match = _SUBDATASET.fullmatch(reference)
        directory = os.path.dirname(vrt) if is_relative else ""
        yield reference, os.path.join(directory, match[1] if match else reference), is_raw


def _iterate_references(vrt: str) -> Iterator[tuple[str, bool, bool]]:
    """Yield each file that `vrt` names, whether it is relative to `vrt`, and whether it is raw."""
    for parent in ElementTree.parse(vrt).iter():
        is_raw = parent.get("subClass") == "VRTRawRasterBand"
        for key, value in parent.attrib.items():
            if _REFERENCE_NAME.fullmatch(key):
                yield value, False, is_raw
        for element in parent:
            attributes = {key.lower(): value for key, value in element.attrib.items()}
            names = element.tag.rpartition("}")[2], *map(attributes.get, ("key", "name"))
            if any(_REFERENCE_NAME.fullmatch(each or "") for each in names):
                is_relative = attributes.get("relativetovrt", "1" if is_raw else "0") != "0"
                yield (element.text or "").strip(), is_relative, is_raw
