name: qtexture
display_name: qtexture
categories: [Segmentation, Measurement]
contributions:
  commands:
    - id: qtexture.segment
      title: Segment textures
      python_name: qtexture.napari.widget:SegmentationWidget
  widgets:
    - command: qtexture.segment
      display_name: Segment textures
