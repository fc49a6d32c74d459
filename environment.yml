# conda env create -f environment.yml && conda activate qtexture && python reproduce.py
name: qtexture
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - -c constraints.txt
      - -e .[reproduce,large,test]
