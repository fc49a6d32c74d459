"""Write georeferenced and GeoJSON test files, and read markers."""

import json

import numpy as np
import rasterio
import shapely

from qtexture.io.markers import MarkerFile

UTM_TRANSFORM = rasterio.Affine(2, 0, 500_000, 0, -3, 4_000_000)


def write_gdal(path, values, **options):
    """Write (H, W) or (H, W, C) values; by default as a GeoTIFF with pixels of 2 x 3 m."""
    planes = np.atleast_3d(values).transpose(2, 0, 1)
    profile = dict(zip(("count", "height", "width"), planes.shape, strict=True))
    profile |= {"driver": "GTiff", "crs": "EPSG:32633", "transform": UTM_TRANSFORM} | options
    with rasterio.open(path, "w", dtype=planes.dtype, **profile) as dataset:
        dataset.write(planes)


def write_geojson(path, features, crs=None):
    """Write (geometry, properties) pairs."""
    document = {
        "type": "FeatureCollection",
        "features": [
            {"type": "Feature", "geometry": shapely.geometry.mapping(shape), "properties": fields}
            for shape, fields in features
        ],
    }
    if crs:
        document["crs"] = {"type": "name", "properties": {"name": crs}}
    path.write_text(json.dumps(document))


def read_markers(path, image, class_field=None):
    """Return the markers of the page `image`."""
    return MarkerFile(path, class_field).read(image)[image.page]
