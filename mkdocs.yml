site_name: bidsnet
site_dir: build/manual
use_directory_urls: false  # so that the pages open from disk
theme:
  name: readthedocs
  highlightjs: false  # it would be loaded from the network
extra_css:
  - tables.css
hooks:
  - scripts/manual_links.py
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
      - Questions: faq.md
  - Data:
      - inputs.md
      - import.md
      - weights.md
      - denoising.md
      - cohort.md
  - Analysis:
      - pipelines.md
      - predictors.md
      - steps.md
      - evaluation.md
      - associations.md
      - further-analyses.md
      - explainers.md
      - outputs.md
      - saved-models.md
  - Methods:
      - methods.md
      - hyper-network-study.md
      - population-gcn-study.md
      - accuracy.md
  - At scale:
      - performance.md
      - containers.md
      - clusters.md
  - Programming:
      - python.md
      - plugins.md
      - bidsnet-example.md
      - bidsnet-glmnet.md
      - contributing.md
      - changelog.md
