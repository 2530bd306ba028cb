# `starloom upgrade` generates this file, and keeps any stages, artifacts and plots that you add.
# Each stage depends on the code that it imports, under ${code}.
# STARLOOM_JOBS and STARLOOM_SCHEDULER choose the workers; they never make a stage stale.
stages:
  prepare:
    cmd: starloom stage prepare
    outs:
    - data/downloads/prepared:
        cache: false
  download-miles:
    cmd: starloom stage download-miles
    deps:
    - data/downloads/prepared
    - ${code}/data/miles-hipparcos.csv
    - ${code}/errors.py
    - ${code}/params/section.py
    - ${code}/params/spectra.py
    - ${code}/pipeline/__init__.py
    - ${code}/pipeline/download.py
    - ${code}/project.py
    - ${code}/schema/__init__.py
    - ${code}/spectra/__init__.py
    - ${code}/spectra/miles.py
    - ${code}/store/__init__.py
    - ${code}/store/cache.py
    - ${code}/store/download.py
    - ${code}/store/folders.py
    - ${code}/tables/__init__.py
    - ${code}/tables/delimited.py
    - ${code}/tables/files.py
    - ${code}/tables/hdus.py
    - ${code}/tables/headings.py
    - ${code}/tables/labels.py
    - ${code}/tables/reader.py
    - ${code}/tables/table.py
    params:
    - survey.source
    - calibrators.libraries
    outs:
    - data/downloads/miles:
        cache: false
    - data/downloads/mastar_clusters:
        cache: false
  download-survey:
    cmd: starloom stage download-survey
    deps:
    - data/downloads/prepared
    params:
    - survey.urls
    outs:
    - data/downloads/survey:
        cache: false
  download-models:
    cmd: starloom stage download-models
    deps:
    - data/downloads/prepared
    params:
    - models.source
    - models.bosz
    outs:
    - data/downloads/models:
        cache: false
  grid:
    cmd: starloom stage grid
    deps:
    - ${models.folder}
    - data/downloads/models
    - ${code}/data/starter_grid.npz
    - ${code}/errors.py
    - ${code}/grid/__init__.py
    - ${code}/grid/bosz.py
    - ${code}/grid/bosz_download.py
    - ${code}/grid/build.py
    - ${code}/grid/cube.py
    - ${code}/grid/holes.py
    - ${code}/grid/interpolation.py
    - ${code}/grid/labelled.py
    - ${code}/grid/models.py
    - ${code}/grid/odd_models.py
    - ${code}/grid/source.py
    - ${code}/params/grid.py
    - ${code}/params/section.py
    - ${code}/params/spectra.py
    - ${code}/pipeline/__init__.py
    - ${code}/pipeline/grid.py
    - ${code}/project.py
    - ${code}/schema/__init__.py
    - ${code}/schema/fits.py
    - ${code}/schema/spectra.py
    - ${code}/spectra/__init__.py
    - ${code}/spectra/columns.py
    - ${code}/spectra/exposures.py
    - ${code}/spectra/images.py
    - ${code}/spectra/inputs.py
    - ${code}/spectra/join.py
    - ${code}/spectra/keywords.py
    - ${code}/spectra/observed.py
    - ${code}/spectra/plain.py
    - ${code}/spectra/readers
    - ${code}/spectra/units.py
    - ${code}/spectral/__init__.py
    - ${code}/spectral/extinction.py
    - ${code}/spectral/lattice.py
    - ${code}/spectral/lsf.py
    - ${code}/spectral/noise.py
    - ${code}/spectral/resample.py
    - ${code}/statistics.py
    - ${code}/store/__init__.py
    - ${code}/store/atomic.py
    - ${code}/store/cache.py
    - ${code}/store/download.py
    - ${code}/store/folders.py
    - ${code}/store/manifest.py
    - ${code}/store/rows.py
    - ${code}/store/verified.py
    - ${code}/tables/__init__.py
    - ${code}/tables/delimited.py
    - ${code}/tables/files.py
    - ${code}/tables/hdus.py
    - ${code}/tables/headings.py
    - ${code}/tables/labels.py
    - ${code}/tables/matching.py
    - ${code}/tables/reader.py
    - ${code}/tables/table.py
    params:
    - lattice
    - models
    - grid
    outs:
    - data/products/grid.zarr:
        cache: false
  basis:
    cmd: starloom stage basis
    deps:
    - data/products/grid.zarr
    - ${code}/data/starter_grid.npz
    - ${code}/errors.py
    - ${code}/grid/__init__.py
    - ${code}/grid/bosz.py
    - ${code}/grid/bosz_download.py
    - ${code}/grid/build.py
    - ${code}/grid/cube.py
    - ${code}/grid/holes.py
    - ${code}/grid/interpolation.py
    - ${code}/grid/labelled.py
    - ${code}/grid/models.py
    - ${code}/grid/odd_models.py
    - ${code}/grid/source.py
    - ${code}/params/grid.py
    - ${code}/params/section.py
    - ${code}/params/spectra.py
    - ${code}/pipeline/__init__.py
    - ${code}/pipeline/grid.py
    - ${code}/project.py
    - ${code}/schema/__init__.py
    - ${code}/schema/fits.py
    - ${code}/schema/spectra.py
    - ${code}/spectra/__init__.py
    - ${code}/spectra/columns.py
    - ${code}/spectra/exposures.py
    - ${code}/spectra/images.py
    - ${code}/spectra/inputs.py
    - ${code}/spectra/join.py
    - ${code}/spectra/keywords.py
    - ${code}/spectra/observed.py
    - ${code}/spectra/plain.py
    - ${code}/spectra/readers
    - ${code}/spectra/units.py
    - ${code}/spectral/__init__.py
    - ${code}/spectral/extinction.py
    - ${code}/spectral/lattice.py
    - ${code}/spectral/lsf.py
    - ${code}/spectral/noise.py
    - ${code}/spectral/resample.py
    - ${code}/statistics.py
    - ${code}/store/__init__.py
    - ${code}/store/atomic.py
    - ${code}/store/cache.py
    - ${code}/store/download.py
    - ${code}/store/folders.py
    - ${code}/store/manifest.py
    - ${code}/store/rows.py
    - ${code}/store/verified.py
    - ${code}/tables/__init__.py
    - ${code}/tables/delimited.py
    - ${code}/tables/files.py
    - ${code}/tables/hdus.py
    - ${code}/tables/headings.py
    - ${code}/tables/labels.py
    - ${code}/tables/matching.py
    - ${code}/tables/reader.py
    - ${code}/tables/table.py
    params:
    - basis
    outs:
    - data/products/basis.zarr
    - data/metrics/basis.json:
        cache: false
  ingest:
    foreach:
      survey:
        folder: ${survey.folder}
        public: data/downloads/miles
        more: data/downloads/survey
      calibrators:
        folder: ${calibrators.folder}
        public: data/downloads/mastar_clusters
        more: data/products/survey.zarr
    do:
      cmd: starloom stage ingest ${key}
      deps:
      - ${item.folder}
      - ${item.public}
      - ${item.more}
      - data/downloads/miles
      - ${code}/errors.py
      - ${code}/execution/__init__.py
      - ${code}/execution/cluster.py
      - ${code}/execution/workers.py
      - ${code}/params/grid.py
      - ${code}/params/section.py
      - ${code}/params/spectra.py
      - ${code}/pipeline/__init__.py
      - ${code}/pipeline/ingest.py
      - ${code}/project.py
      - ${code}/schema/__init__.py
      - ${code}/schema/fits.py
      - ${code}/schema/spectra.py
      - ${code}/spectra/__init__.py
      - ${code}/spectra/columns.py
      - ${code}/spectra/exposures.py
      - ${code}/spectra/frames.py
      - ${code}/spectra/images.py
      - ${code}/spectra/inputs.py
      - ${code}/spectra/join.py
      - ${code}/spectra/keywords.py
      - ${code}/spectra/library.py
      - ${code}/spectra/observed.py
      - ${code}/spectra/plain.py
      - ${code}/spectra/readers
      - ${code}/spectra/register.py
      - ${code}/spectra/standard.py
      - ${code}/spectra/units.py
      - ${code}/spectral/__init__.py
      - ${code}/spectral/lattice.py
      - ${code}/spectral/lsf.py
      - ${code}/spectral/noise.py
      - ${code}/spectral/resample.py
      - ${code}/statistics.py
      - ${code}/store/__init__.py
      - ${code}/store/atomic.py
      - ${code}/store/cache.py
      - ${code}/store/folders.py
      - ${code}/store/manifest.py
      - ${code}/store/rows.py
      - ${code}/store/verified.py
      - ${code}/tables/__init__.py
      - ${code}/tables/delimited.py
      - ${code}/tables/files.py
      - ${code}/tables/hdus.py
      - ${code}/tables/headings.py
      - ${code}/tables/labels.py
      - ${code}/tables/matching.py
      - ${code}/tables/reader.py
      - ${code}/tables/table.py
      - ${code}/versions/__init__.py
      - ${code}/versions/git.py
      - ${code}/versions/repository.py
      params:
      - lattice
      - ${key}
      outs:
      - data/products/${key}.zarr:
          cache: false
  correction:
    cmd: starloom stage correction
    deps:
    - data/products/basis.zarr
    - data/products/calibrators.zarr
    - ${code}/correction
    - ${code}/data/responses.npz
    - ${code}/data/starter_grid.npz
    - ${code}/errors.py
    - ${code}/execution/__init__.py
    - ${code}/execution/cluster.py
    - ${code}/execution/workers.py
    - ${code}/fitting
    - ${code}/gp.py
    - ${code}/grid/__init__.py
    - ${code}/grid/basis.py
    - ${code}/grid/holes.py
    - ${code}/grid/interpolation.py
    - ${code}/grid/models.py
    - ${code}/grid/responses.py
    - ${code}/params/catalogue.py
    - ${code}/params/correction.py
    - ${code}/params/fit.py
    - ${code}/params/section.py
    - ${code}/params/spectra.py
    - ${code}/pipeline/__init__.py
    - ${code}/pipeline/correction.py
    - ${code}/project.py
    - ${code}/schema/__init__.py
    - ${code}/schema/fits.py
    - ${code}/schema/spectra.py
    - ${code}/spectral/__init__.py
    - ${code}/spectral/abundances.py
    - ${code}/spectral/continuum.py
    - ${code}/spectral/extinction.py
    - ${code}/spectral/lattice.py
    - ${code}/spectral/lsf.py
    - ${code}/statistics.py
    - ${code}/store/__init__.py
    - ${code}/store/atomic.py
    - ${code}/store/cache.py
    - ${code}/store/folders.py
    - ${code}/store/manifest.py
    - ${code}/store/rows.py
    - ${code}/store/sources.py
    - ${code}/store/verified.py
    params:
    - correction
    - survey.source
    - calibrators.libraries
    - release.publish
    - fit.method
    - fit.max_velocity
    - fit.rotation_gain
    - fit.outlier_sigma
    - fit.alpha_prior
    - fit.elements
    - fit.continuum
    - fit.systematic.stray_light
    outs:
    - data/products/correction.zarr
    - data/products/private/correction:
        cache: false
  fit:
    cmd: starloom stage fit
    deps:
    - data/products/basis.zarr
    - data/products/correction.zarr
    - data/products/survey.zarr
    - ${code}/data/responses.npz
    - ${code}/data/starter_grid.npz
    - ${code}/errors.py
    - ${code}/execution
    - ${code}/fitting
    - ${code}/gp.py
    - ${code}/grid/__init__.py
    - ${code}/grid/basis.py
    - ${code}/grid/holes.py
    - ${code}/grid/interpolation.py
    - ${code}/grid/models.py
    - ${code}/grid/responses.py
    - ${code}/params/catalogue.py
    - ${code}/params/correction.py
    - ${code}/params/fit.py
    - ${code}/params/section.py
    - ${code}/pipeline/__init__.py
    - ${code}/pipeline/fit.py
    - ${code}/project.py
    - ${code}/schema/__init__.py
    - ${code}/schema/fits.py
    - ${code}/schema/spectra.py
    - ${code}/spectral/__init__.py
    - ${code}/spectral/abundances.py
    - ${code}/spectral/continuum.py
    - ${code}/spectral/extinction.py
    - ${code}/spectral/lattice.py
    - ${code}/spectral/lsf.py
    - ${code}/statistics.py
    - ${code}/store/__init__.py
    - ${code}/store/atomic.py
    - ${code}/store/cache.py
    - ${code}/store/folders.py
    - ${code}/store/manifest.py
    - ${code}/store/rows.py
    - ${code}/store/sources.py
    - ${code}/store/verified.py
    params:
    - fit
    outs:
    - data/products/fits.zarr
  catalogue:
    cmd: starloom stage catalogue
    deps:
    - data/products/basis.zarr
    - data/products/correction.zarr
    - data/products/fits.zarr
    - data/products/survey.zarr
    - ${ages.folder}
    - ${code}/catalogue/__init__.py
    - ${code}/catalogue/ages.py
    - ${code}/catalogue/build.py
    - ${code}/catalogue/errors.py
    - ${code}/catalogue/flags.py
    - ${code}/catalogue/photometry.py
    - ${code}/catalogue/placement.py
    - ${code}/catalogue/posterior.py
    - ${code}/catalogue/spectral_types.py
    - ${code}/catalogue/stars.py
    - ${code}/data/colours.npz
    - ${code}/data/isochrones.npz
    - ${code}/data/responses.npz
    - ${code}/data/starter_grid.npz
    - ${code}/errors.py
    - ${code}/execution/__init__.py
    - ${code}/execution/cluster.py
    - ${code}/execution/workers.py
    - ${code}/fitting
    - ${code}/gp.py
    - ${code}/grid/__init__.py
    - ${code}/grid/basis.py
    - ${code}/grid/holes.py
    - ${code}/grid/interpolation.py
    - ${code}/grid/models.py
    - ${code}/grid/responses.py
    - ${code}/isochrones
    - ${code}/params/catalogue.py
    - ${code}/params/correction.py
    - ${code}/params/fit.py
    - ${code}/params/section.py
    - ${code}/pipeline/__init__.py
    - ${code}/pipeline/catalogue.py
    - ${code}/project.py
    - ${code}/schema
    - ${code}/spectral/__init__.py
    - ${code}/spectral/abundances.py
    - ${code}/spectral/continuum.py
    - ${code}/spectral/extinction.py
    - ${code}/spectral/lattice.py
    - ${code}/spectral/lsf.py
    - ${code}/spectral/photometry.py
    - ${code}/statistics.py
    - ${code}/store
    - ${code}/tables/__init__.py
    - ${code}/tables/export.py
    - ${code}/tables/files.py
    - ${code}/tables/formats.py
    params:
    - catalogue
    - ages
    - fit
    outs:
    - data/products/catalogue.zarr
    - data/products/catalogue.fits
    - data/products/catalogue.parquet
    - data/products/stars.zarr
    - data/products/stars.fits
    - data/products/stars.parquet
    - data/metrics/catalogue.json:
        cache: false
  ssf:
    foreach:
      N: {}
      gM: {}
      dM: {}
      B: {}
      all: {}
    do:
      cmd: starloom stage ssf ${key}
      deps:
      - data/products/basis.zarr
      - data/products/calibrators.zarr
      - data/products/catalogue.zarr
      - data/products/correction.zarr
      - data/products/survey.zarr
      - ${code}/data/responses.npz
      - ${code}/data/starter_grid.npz
      - ${code}/errors.py
      - ${code}/fitting/__init__.py
      - ${code}/fitting/correction.py
      - ${code}/fitting/kernels/__init__.py
      - ${code}/fitting/kernels/defects.py
      - ${code}/fitting/kernels/jit.py
      - ${code}/fitting/kernels/neighbours.py
      - ${code}/fitting/kernels/pixels.py
      - ${code}/fitting/observation.py
      - ${code}/fitting/parameters.py
      - ${code}/fitting/spectrum.py
      - ${code}/fitting/tuning.py
      - ${code}/gp.py
      - ${code}/grid/__init__.py
      - ${code}/grid/basis.py
      - ${code}/grid/holes.py
      - ${code}/grid/interpolation.py
      - ${code}/grid/models.py
      - ${code}/grid/responses.py
      - ${code}/params/correction.py
      - ${code}/params/fit.py
      - ${code}/params/section.py
      - ${code}/params/spectra.py
      - ${code}/params/ssf.py
      - ${code}/pipeline/__init__.py
      - ${code}/pipeline/ssf.py
      - ${code}/project.py
      - ${code}/schema/__init__.py
      - ${code}/schema/catalogue.py
      - ${code}/schema/fits.py
      - ${code}/schema/spectra.py
      - ${code}/spectral/__init__.py
      - ${code}/spectral/abundances.py
      - ${code}/spectral/continuum.py
      - ${code}/spectral/extinction.py
      - ${code}/spectral/lattice.py
      - ${code}/spectral/lsf.py
      - ${code}/spectral/photometry.py
      - ${code}/spectral/resample.py
      - ${code}/ssf/__init__.py
      - ${code}/ssf/grid_table.py
      - ${code}/ssf/models.py
      - ${code}/ssf/quantities.py
      - ${code}/ssf/submodel.py
      - ${code}/ssf/training
      - ${code}/ssf/whole.py
      - ${code}/statistics.py
      - ${code}/store/__init__.py
      - ${code}/store/atomic.py
      - ${code}/store/cache.py
      - ${code}/store/folders.py
      - ${code}/store/manifest.py
      - ${code}/store/rows.py
      - ${code}/store/sources.py
      - ${code}/store/verified.py
      params:
      - ssf
      - survey.source
      - calibrators.libraries
      - release.publish
      outs:
      - data/products/ssf/${key}.zarr
      - data/metrics/ssf-${key}.json:
          cache: false
  validate:
    cmd: starloom stage validate
    deps:
    - ${validation.folder}
    - data/products/basis.zarr
    - data/products/calibrators.zarr
    - data/products/catalogue.zarr
    - data/products/correction.zarr
    - data/products/fits.zarr
    - data/products/survey.zarr
    - data/products/ssf/N.zarr
    - data/products/ssf/gM.zarr
    - data/products/ssf/dM.zarr
    - data/products/ssf/B.zarr
    - data/products/ssf/all.zarr
    - ${code}/catalogue/__init__.py
    - ${code}/catalogue/ages.py
    - ${code}/catalogue/build.py
    - ${code}/catalogue/errors.py
    - ${code}/catalogue/flags.py
    - ${code}/catalogue/photometry.py
    - ${code}/catalogue/placement.py
    - ${code}/catalogue/posterior.py
    - ${code}/catalogue/spectral_types.py
    - ${code}/data/colours.npz
    - ${code}/data/isochrones.npz
    - ${code}/data/miles-hipparcos.csv
    - ${code}/data/responses.npz
    - ${code}/data/starter_grid.npz
    - ${code}/errors.py
    - ${code}/execution
    - ${code}/fitting
    - ${code}/gp.py
    - ${code}/grid/__init__.py
    - ${code}/grid/basis.py
    - ${code}/grid/holes.py
    - ${code}/grid/interpolation.py
    - ${code}/grid/models.py
    - ${code}/grid/responses.py
    - ${code}/isochrones
    - ${code}/params/catalogue.py
    - ${code}/params/correction.py
    - ${code}/params/fit.py
    - ${code}/params/section.py
    - ${code}/params/spectra.py
    - ${code}/params/ssf.py
    - ${code}/pipeline/__init__.py
    - ${code}/pipeline/validate.py
    - ${code}/project.py
    - ${code}/schema/__init__.py
    - ${code}/schema/catalogue.py
    - ${code}/schema/fits.py
    - ${code}/schema/spectra.py
    - ${code}/spectra/__init__.py
    - ${code}/spectra/columns.py
    - ${code}/spectra/inputs.py
    - ${code}/spectra/keywords.py
    - ${code}/spectra/miles.py
    - ${code}/spectra/observed.py
    - ${code}/spectra/units.py
    - ${code}/spectral/__init__.py
    - ${code}/spectral/abundances.py
    - ${code}/spectral/continuum.py
    - ${code}/spectral/extinction.py
    - ${code}/spectral/lattice.py
    - ${code}/spectral/lsf.py
    - ${code}/spectral/noise.py
    - ${code}/spectral/photometry.py
    - ${code}/ssf/__init__.py
    - ${code}/ssf/grid_table.py
    - ${code}/ssf/models.py
    - ${code}/ssf/quantities.py
    - ${code}/ssf/submodel.py
    - ${code}/ssf/training/__init__.py
    - ${code}/ssf/training/selection.py
    - ${code}/ssf/whole.py
    - ${code}/statistics.py
    - ${code}/store
    - ${code}/tables/__init__.py
    - ${code}/tables/delimited.py
    - ${code}/tables/files.py
    - ${code}/tables/hdus.py
    - ${code}/tables/headings.py
    - ${code}/tables/labels.py
    - ${code}/tables/matching.py
    - ${code}/tables/reader.py
    - ${code}/tables/table.py
    - ${code}/validation/__init__.py
    - ${code}/validation/arms.py
    - ${code}/validation/check.py
    - ${code}/validation/colours.py
    - ${code}/validation/labels.py
    - ${code}/validation/references.py
    - ${code}/validation/repeats.py
    - ${code}/validation/ssf_colours.py
    params:
    - validation
    - catalogue
    - fit
    - ssf
    outs:
    - data/products/validation.zarr
    - data/metrics/validation.json:
        cache: false
  report:
    cmd: starloom stage report
    deps:
    - data/metrics/validation.json
    - data/metrics/ssf-N.json
    - data/metrics/ssf-gM.json
    - data/metrics/ssf-dM.json
    - data/metrics/ssf-B.json
    - data/metrics/ssf-all.json
    - data/products/basis.zarr
    - data/products/catalogue.zarr
    - data/products/correction.zarr
    - data/products/survey.zarr
    - data/products/validation.zarr
    - data/products/ssf/N.zarr
    - data/products/ssf/gM.zarr
    - data/products/ssf/dM.zarr
    - data/products/ssf/B.zarr
    - data/products/ssf/all.zarr
    - ${code}/catalogue/__init__.py
    - ${code}/catalogue/ages.py
    - ${code}/catalogue/build.py
    - ${code}/catalogue/errors.py
    - ${code}/catalogue/flags.py
    - ${code}/catalogue/models.py
    - ${code}/catalogue/photometry.py
    - ${code}/catalogue/placement.py
    - ${code}/catalogue/posterior.py
    - ${code}/catalogue/spectral_types.py
    - ${code}/catalogue/terminal.py
    - ${code}/data/colours.npz
    - ${code}/data/isochrones.npz
    - ${code}/data/report.html
    - ${code}/data/responses.npz
    - ${code}/data/starter_grid.npz
    - ${code}/errors.py
    - ${code}/execution/__init__.py
    - ${code}/execution/cluster.py
    - ${code}/execution/workers.py
    - ${code}/fitting
    - ${code}/gp.py
    - ${code}/grid/__init__.py
    - ${code}/grid/basis.py
    - ${code}/grid/holes.py
    - ${code}/grid/interpolation.py
    - ${code}/grid/models.py
    - ${code}/grid/responses.py
    - ${code}/isochrones
    - ${code}/params/catalogue.py
    - ${code}/params/correction.py
    - ${code}/params/fit.py
    - ${code}/params/section.py
    - ${code}/params/spectra.py
    - ${code}/pipeline/__init__.py
    - ${code}/pipeline/report.py
    - ${code}/project.py
    - ${code}/report/__init__.py
    - ${code}/report/drawing.py
    - ${code}/report/figures.py
    - ${code}/report/fit_figure.py
    - ${code}/report/page.py
    - ${code}/report/refit.py
    - ${code}/schema/__init__.py
    - ${code}/schema/catalogue.py
    - ${code}/schema/fits.py
    - ${code}/schema/spectra.py
    - ${code}/spectra/__init__.py
    - ${code}/spectra/observed.py
    - ${code}/spectral/__init__.py
    - ${code}/spectral/abundances.py
    - ${code}/spectral/continuum.py
    - ${code}/spectral/extinction.py
    - ${code}/spectral/lattice.py
    - ${code}/spectral/lsf.py
    - ${code}/spectral/photometry.py
    - ${code}/ssf/__init__.py
    - ${code}/ssf/models.py
    - ${code}/ssf/quantities.py
    - ${code}/statistics.py
    - ${code}/store
    - ${code}/tables/__init__.py
    - ${code}/tables/files.py
    - ${code}/validation/__init__.py
    - ${code}/validation/check.py
    params:
    - fit
    - survey.source
    - calibrators.libraries
    - release.publish
    outs:
    - data/products/report
    - data/products/private/worst-fits.html:
        cache: false
  summary:
    cmd: starloom stage summary
    deps:
    - data/metrics/catalogue.json
    - data/metrics/validation.json
    - data/metrics/ssf-N.json
    - data/metrics/ssf-gM.json
    - data/metrics/ssf-dM.json
    - data/metrics/ssf-B.json
    - data/metrics/ssf-all.json
    - data/products/catalogue.zarr
    - data/products/validation.zarr
    - data/products/ssf/N.zarr
    - data/products/ssf/gM.zarr
    - data/products/ssf/dM.zarr
    - data/products/ssf/B.zarr
    - data/products/ssf/all.zarr
    - ${code}/catalogue/__init__.py
    - ${code}/catalogue/ages.py
    - ${code}/catalogue/build.py
    - ${code}/catalogue/errors.py
    - ${code}/catalogue/flags.py
    - ${code}/catalogue/models.py
    - ${code}/catalogue/photometry.py
    - ${code}/catalogue/placement.py
    - ${code}/catalogue/posterior.py
    - ${code}/catalogue/spectral_types.py
    - ${code}/catalogue/terminal.py
    - ${code}/data/colours.npz
    - ${code}/data/isochrones.npz
    - ${code}/data/report.html
    - ${code}/data/responses.npz
    - ${code}/data/starter_grid.npz
    - ${code}/errors.py
    - ${code}/execution/__init__.py
    - ${code}/execution/cluster.py
    - ${code}/execution/workers.py
    - ${code}/fitting
    - ${code}/gp.py
    - ${code}/grid/__init__.py
    - ${code}/grid/basis.py
    - ${code}/grid/holes.py
    - ${code}/grid/interpolation.py
    - ${code}/grid/models.py
    - ${code}/grid/responses.py
    - ${code}/isochrones
    - ${code}/params/catalogue.py
    - ${code}/params/correction.py
    - ${code}/params/fit.py
    - ${code}/params/section.py
    - ${code}/params/spectra.py
    - ${code}/pipeline/__init__.py
    - ${code}/pipeline/report.py
    - ${code}/project.py
    - ${code}/report/__init__.py
    - ${code}/report/drawing.py
    - ${code}/report/figures.py
    - ${code}/report/fit_figure.py
    - ${code}/report/page.py
    - ${code}/report/refit.py
    - ${code}/schema/__init__.py
    - ${code}/schema/catalogue.py
    - ${code}/schema/fits.py
    - ${code}/schema/spectra.py
    - ${code}/spectra/__init__.py
    - ${code}/spectra/observed.py
    - ${code}/spectral/__init__.py
    - ${code}/spectral/abundances.py
    - ${code}/spectral/continuum.py
    - ${code}/spectral/extinction.py
    - ${code}/spectral/lattice.py
    - ${code}/spectral/lsf.py
    - ${code}/spectral/photometry.py
    - ${code}/ssf/__init__.py
    - ${code}/ssf/models.py
    - ${code}/ssf/quantities.py
    - ${code}/statistics.py
    - ${code}/store
    - ${code}/tables/__init__.py
    - ${code}/tables/files.py
    - ${code}/validation/__init__.py
    - ${code}/validation/check.py
    outs:
    - data/plots:
        cache: false
    metrics:
    - data/metrics/headline.json:
        cache: false
  publish:
    foreach: ${release.publish}
    do:
      cmd: starloom stage publish ${item}
      deps:
      - data/products/${item}.zarr
      outs:
      - data/products/published/${item}.zarr
artifacts:
  catalogue:
    path: data/products/catalogue.zarr
    type: dataset
    desc: Stellar parameters, one row for each spectrum
  stars:
    path: data/products/stars.zarr
    type: dataset
    desc: Stellar parameters, one row for each star
  ssf:
    path: data/products/ssf/all.zarr
    type: model
    desc: Spectra of any star
  ssf-n:
    path: data/products/ssf/N.zarr
    type: model
    desc: Spectra of A to early M stars
  ssf-gm:
    path: data/products/ssf/gM.zarr
    type: model
    desc: Spectra of M giants
  ssf-dm:
    path: data/products/ssf/dM.zarr
    type: model
    desc: Spectra of M dwarfs
  ssf-b:
    path: data/products/ssf/B.zarr
    type: model
    desc: Spectra of B stars
plots:
- kiel:
    template: data/plots/reversed.json
    x: teff
    y:
      data/plots/kiel.csv: logg
    title: Kiel diagram of the valid spectra
- reference-teff:
    template: data/plots/points.json
    x: reference
    y:
      data/plots/reference-teff.csv: fitted
    title: Teff (K) against its reference
- reference-logg:
    template: data/plots/points.json
    x: reference
    y:
      data/plots/reference-logg.csv: fitted
    title: log g against its reference
- reference-feh:
    template: data/plots/points.json
    x: reference
    y:
      data/plots/reference-feh.csv: fitted
    title: '[Fe/H] against its reference'
- ssf-ratios:
    template: data/plots/curves.json
    x: wavelength
    y:
      data/plots/ssf-ratios.csv: ratio
    title: Percentiles of the SSF's flux ratios
