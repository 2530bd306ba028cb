# Most projects change only survey.source, survey.resolving_power, survey.fwhm, survey.air,
# survey.frame, survey.flux_calibration, survey.mask, release.title, release.authors,
# release.publish, models.source, fit.method. Those come first, here and in their sections. A
# setting that you delete takes its default.

# The spectra to fit.
survey:
  # With folder, the spectra in the folder are fitted, and any that urls lists. With urls, the same
  # happens, but the folder may be empty. With miles, the MILES library is fitted.
  source: "miles"
  # The resolving power, λ / FWHM, of files that do not state their resolution.
  resolving_power: null
  # The same resolution, given as the lines' FWHM in Å. Set only one of the two.
  fwhm: null
  # true for air, false for vacuum, for files that do not say. With null, rv is flagged.
  air: null
  # The frame of the wavelengths, for files that do not say: barycentric, heliocentric, topocentric
  # or rest. With null, rv is flagged.
  frame: null
  # The flux is absolute, relative or normalised. With null, A_V is valid only for files that say
  # that their flux is calibrated.
  flux_calibration: null
  # Ranges to leave out, in Å as the files have them, such as [[6540, 6590]].
  mask: null
  # Whether the wavelengths are in the star's rest frame. With null, the files decide.
  at_rest: null
  # Whether extinction has been removed already. With null, the files decide.
  dereddened: null
  # Column headings that starloom does not know, such as {wavelength: w, flux: s}.
  columns: null
  # The folder that holds your spectra.
  folder: "data/inputs/survey"
  # A table of star ids and labels, inside the folder. With null, every label table that lies there
  # is read.
  labels: null
  # Files to download, and to read with those in the folder.
  urls: []

# What is published, and under which names.
release:
  # The title that `starloom export` writes.
  title: "Stellar parameters fitted with starloom"
  # The authors, each as "Family name, Given names". With none, the committer is named.
  authors: []
  # Spectra and the model cube stay out of the DVC remote. List survey, calibrators or grid here to
  # release a copy, in data/products/published.
  publish: []
  # The licence of the exported data, as Zenodo names it.
  license: "cc-by-4.0"

# The model spectra.
models:
  # starter is the grid that comes with starloom, folder is the models in the folder below, and bosz
  # is the download that bosz.download describes.
  source: "starter"
  # A folder of BOSZ files, or of any model spectra with a table of their labels.
  folder: "data/inputs/models"
  # Wavelength / FWHM of the models as stored; 1e6 for unbroadened ones. BOSZ files state it.
  resolving_power: null
  # true if the models' wavelengths are in air, false if in vacuum. BOSZ's are known.
  air: null
  # Turns the models' flux into surface flux in erg/s/cm2/A. With null, flux in other units is
  # scaled to a black body's. BOSZ's factors are known.
  flux_factor: null
  # The BOSZ models of Bohlin et al. 2017 and Meszaros et al. 2024.
  bosz:
    # Only models of this carbon abundance, [C/M], are used (Lazarz et al. 2022, §2.3).
    carbon: 0.0
    # Only models of this microturbulence, in km/s, are used. The 2024 release has 0, 1, 2 and 4;
    # 2017 has 2.
    microturbulence: 2
    # At 7500-8000 K the 2024 release has both marcs and atlas9 atmospheres. This chooses between
    # them.
    overlap: "marcs"
    # The models to fetch, if models.source is bosz.
    download:
      # The BOSZ release to download: 2017, 2024, or null for none.
      release: null
      # Which of the archive's resolving powers to take: 2000, 5000, 10000...
      resolving_power: 10000
      # Range of Teff to take, in K.
      teff: [2800.0, 35000.0]
      # Range of log g to take.
      logg: [-0.5, 5.5]
      # Range of [M/H] to take.
      feh: [-2.5, 0.75]
      # Range of [alpha/M] to take.
      alpha: [-0.25, 0.5]
      # Address of a 2017 model, as a Python format string.
      url_2017: "https://archive.stsci.edu/missions/hlsp/bosz/fits/insbroad_{resolving_power:06d}/metal_{feh:+.2f}/carbon_{carbon:+.2f}/alpha_{alpha:+.2f}/{name}"
      # Address of a 2024 model, with the same fields.
      url_2024: "https://archive.stsci.edu/hlsps/bosz/bosz2024/r{resolving_power}/m{feh:+.2f}/{name}"
      # Address of the 2024 models' wavelength file.
      url_2024_wavelengths: "https://archive.stsci.edu/hlsps/bosz/bosz2024/wavelength_grids/{name}"

# The fit. Sections and equations are those of Lazarz et al. 2022.
fit:
  # corrected uses models that real stars have corrected. paper is Lazarz et al. as published.
  method: "corrected"
  # With false, the *_bayes columns are left empty, and the paper's chain is not run.
  mcmc: true
  # The largest radial velocity, in km/s.
  max_velocity: 600.0
  # Where the line width was measured, extra broadening is fitted only if it removes this fraction
  # of χ². With null it is never fitted there, and v sin i is fitted nowhere.
  rotation_gain: 0.05
  # Pixels this many standard deviations from the model are masked. With null nothing is masked,
  # emission lines included, and errors that are too small are not rescaled.
  outlier_sigma: 5.0
  # The width, in dex, of the corrected method's prior on [α/Fe] about its usual value.
  alpha_prior: 0.25
  # The corrected method fits C, N, Mg and barium too. With false they keep their usual values, and
  # their columns are empty.
  elements: true
  # The continuum, extinction and flux calibration.
  continuum:
    # The continuum is a running mean of this width, in km/s (§2.5).
    window_kms: 20700.0
    # The lines are divided by a running mean of this width, in km/s, so that errors of flux
    # calibration on longer scales cancel. The paper's fit of calibrated flux uses window_kms.
    line_window_kms: 11040.0
    # The same for normalised flux, whose own continuum may follow the lines.
    normalised_window_kms: 6900.0
    # A_V is fitted on these wavelengths, in Å (§2.7).
    av_range: [4775.0, 9500.0]
    # The order of the flux-calibration polynomial (§2.8).
    order: 5
    # This wavelength, in Å, divides the polynomial's blue and red sides (Eq. 7).
    split: 6980.0
    # χ²_F is 1 when the flux calibration is wrong by this factor (Eq. 7).
    tolerance: 1.21
    # If the continuum misses the reddened, calibrated model's by a larger relative rms, A_V is
    # flagged, and the paper's fit drops its continuum terms.
    max_continuum_rms: 0.03
  # The systematic errors.
  systematic:
    # The residuals of similar calibrators are passed through the fit of each spectrum's own pixels.
    # The scatter that they cause is multiplied by this.
    model_factor: 1.0
    # The scatter between blocks of a spectrum's own residuals, beyond its noise, is multiplied by
    # this.
    own_factor: 1.0
    # The fraction of the flux by which a spectrograph usually fills in the lines. The corrected
    # method fits it, under a heavy-tailed prior of this width.
    stray_light: 0.02
    # The least systematic error of [α/Fe], in dex.
    alpha: 0.04
    # The least systematic errors of [C/Fe], [N/Fe], [Mg/Fe] and [Ba/Fe], in dex.
    elements: [0.06, 0.08, 0.04, 0.08]
    # The relative error of the models' response to an element. An abundance errs by this fraction
    # of its distance from the usual one.
    responses: 0.15
    # The relative rms of the smooth errors of a flux calibration, which limits A_V.
    flux_calibration: 0.01
    # The least systematic errors of the paper's method: a fraction of Teff, then dex in log g,
    # [Fe/H] and [α/Fe]. The first three are its scatter on MILES with the starter grid.
    uncorrected: [0.045, 0.48, 0.33, 0.1]
  # The step from the calibrators' label scale to that of the Gaia benchmark stars, SPOCS and
  # Hypatia.
  anchor:
    # The anchor applies only if the labelled calibrators are from this library. Write "" for
    # calibrators of your own, or null to keep the calibrators' scale.
    library: "MILES"
    # The errors of that library's own labels: a fraction of Teff, then dex in log g and [Fe/H].
    # They are taken out of the scatter that cross-validation finds.
    label_errors: [0.013, 0.2, 0.1]
    # What is added to ln Teff: an offset and a slope with [Fe/H] for FGK dwarfs, the same two for
    # giants, and an offset for M dwarfs at 3300 K. `starloom anchor` measures them.
    teff: [0.0083, -0.013, 0.006, -0.004, 0.05]
    # The same for log g.
    logg: [0.03, 0.02, 0.075, 0.08, -0.05]
    # The same for [Fe/H].
    feh: [0.06, -0.012, 0.055, 0.005, 0.05]
    # The same for [α/Fe].
    alpha: [-0.008, 0.0, 0.07, 0.07, 0.01]
    # The same for [C/Fe].
    c_fe: [0.0, 0.0, 0.0, 0.0, 0.0]
    # The same for [N/Fe].
    n_fe: [0.0, 0.0, 0.0, 0.0, 0.0]
    # The same for [Mg/Fe].
    mg_fe: [0.0, 0.0, 0.0, 0.0, 0.0]
    # The same for [Ba/Fe].
    ba_fe: [0.0, 0.0, 0.0, 0.0, 0.0]
  # Settings that only the paper's method has.
  paper:
    # Pixels below this wavelength, in Å, get less weight (Eq. 8).
    blue_limit: 7800.0
    # The weight of those pixels, C of Eq. 8.
    blue_weight: 0.1
    # The continuum terms are dropped where the continuum's least χ² over the lines' is larger than
    # this. The paper's 15 (§2.6) would drop them for every real star, so by default
    # continuum.max_continuum_rms decides.
    max_lf_ratio: null
  # The paper's adaptive Metropolis chain (§2.9).
  chain:
    # This many first steps are discarded.
    burn_in: 300
    # The chain stops after this many accepted steps.
    accepted: 2000
    # It also stops once this many accepted steps lie within 1 of the least χ².
    near_minimum: 1000
    # It stops, and is flagged, after this many steps. The paper allows 20 minutes.
    max_steps: 50000
    # The size of the steps adapts until this fraction is accepted.
    acceptance: 0.234

# The package's code; a stage reruns when its part changes.
code: "src/starloom"

# The wavelengths that all spectra and models are resampled to. The default is MaStar's.
lattice:
  # The first and the last wavelength, in vacuum Å.
  wavelengths: [3621.6, 10353.8]
  # The width of a pixel, in km/s. Lines whose Gaussian sigma is under 0.7 pixels are smoothed to
  # that.
  pixel_kms: 69.03

# The real stars that the correction of the models is learnt from.
calibrators:
  # The resolving power, λ / FWHM, of files that do not state their resolution.
  resolving_power: null
  # The same resolution, given as the lines' FWHM in Å. Set only one of the two.
  fwhm: null
  # true for air, false for vacuum, for files that do not say. With null, rv is flagged.
  air: null
  # The frame of the wavelengths, for files that do not say: barycentric, heliocentric, topocentric
  # or rest. With null, rv is flagged.
  frame: null
  # Whether the wavelengths are in the star's rest frame. With null, the files decide.
  at_rest: null
  # The flux is absolute, relative or normalised. With null, A_V is valid only for files that say
  # that their flux is calibrated.
  flux_calibration: null
  # Whether extinction has been removed already. With null, the files decide.
  dereddened: null
  # Column headings that starloom does not know, such as {wavelength: w, flux: s}.
  columns: null
  # Ranges to leave out, in Å as the files have them, such as [[6540, 6590]].
  mask: null
  # The folder that holds your own calibrators.
  folder: "data/inputs/calibrators"
  # A table of star ids and labels, inside the folder. With null, every label table that lies there
  # is read.
  labels: null
  # The libraries to learn from, in order. miles and mastar_clusters are downloaded (121 MB, once a
  # machine). survey is this project's survey, and folder is the folder above. A subfolder of it can
  # have its own settings: {folder: xshooter, fwhm: 0.6, air: true}.
  libraries: ["miles", "mastar_clusters"]

# The cube of convolved models.
grid:
  # Each model is convolved to this many line widths (Lazarz et al. 2022, §2.4).
  widths: 17
  # The smallest Gaussian sigma, in km/s. With null it is 0.65 of a lattice pixel. It is raised if
  # the models' own lines are broader.
  narrowest_kms: null
  # The largest sigma, in km/s; 345 is a resolving power of 370.
  broadest_kms: 345.15

# The factorised cube, which is all that a fit reads.
basis:
  # Components are added until they give 95% of the models to this rms error in ln flux.
  tolerance: 0.003
  # At most this many components are kept.
  max_rank: 256
  # R_V of the Fitzpatrick et al. 2019 extinction curve (§2.7).
  r_v: 3.1

# How the models' errors are learnt.
correction:
  # The stars are split into this many folds for cross-validation.
  folds: 5
  # A range of wavelengths needs this many stars to be calibrated.
  min_stars: 30
  # At most this many labelled stars are used, spread evenly in their labels, and as many unlabelled
  # ones.
  max_stars: 2000
  # The number of vectors that correct the labelled stars' wavelengths. Each further range gets half
  # as many.
  rank: 32
  # The Matérn-5/2 length scales of the correction, in 5040/Teff, log g and [Fe/H].
  scales: [0.5, 5.0, 4.0]
  # Each fold tries these factors on those scales.
  stretches: [0.35, 0.5, 0.7, 1.0]
  # It also tries these ratios of the noise's variance to the signal's.
  ridges: [0.03, 0.1, 0.3]
  # The length scales of the map from fitted to known labels, and of the continuum's correction.
  map_scales: [0.3, 3.0, 2.0]
  # The ratios of noise to signal that are tried for that map and for the continuum.
  map_ridges: [0.03, 0.1, 0.3, 1.0, 3.0]
  # The usual [α/Fe] below [Fe/H] = −1, in dex. It falls linearly to 0 at [Fe/H] = 0.
  halo_alpha: 0.3
  # These ranges, in vacuum Å, are masked for interstellar Na D.
  interstellar: [[5885.0, 5903.0]]
  # These are masked for the O₂ and H₂O bands of the Earth's air.
  telluric: [[6270.0, 6300.0], [6860.0, 6960.0], [7160.0, 7400.0], [7590.0, 7700.0], [7890.0, 8400.0], [8920.0, 9700.0]]

# Flags and error calibration.
catalogue:
  # Giants cooler than this, in K, are flagged as the paper's artifact (§3.4). null means 3540 for
  # the paper's method, and no flag for the corrected one.
  cool_teff: null
  # The range of log g in which that artifact lies.
  cool_logg: [0.5, 4.0]
  # [Fe/H] and [α/Fe] are flagged in giants and dwarfs cooler than these, in K. With the starter
  # grid and MILES, the fitted [Fe/H] does not follow the known one there.
  m_star_teff: [3800.0, 4000.0]
  # [α/Fe] is flagged within this many dex of the grid's limit (§3.4).
  alpha_margin: 0.03
  # A_V is flagged if its raw error is larger, in mag (§3.5).
  max_av_error: 0.005
  # It is also flagged below this: three times MaStar's scatter of 0.138 (§3.5).
  min_av: -0.414
  # A star this near the grid's end is flagged, as it may lie past it. The margins are a fraction of
  # Teff, and dex above the lowest log g.
  edge_margin: [0.07, 0.25]
  # A corrected fit with a larger chi2_hf is a poor fit.
  max_chi2: 10.0
  # So is any fit that explains less than this fraction of the lines' variance beyond noise.
  min_explained: 0.5
  # A label with a larger total error is flagged as unconstrained. The limits are a fraction of
  # Teff, then dex in log g, [Fe/H] and [α/Fe].
  max_spread: [0.15, 1.0, 0.4, 0.16]
  # A second minimum of χ² is flagged unless it is worse by this many standard deviations.
  min_rival_distance: 3.0
  # A prior is flagged if it lies more standard deviations than this from the spectrum's own value.
  max_prior_tension: 3.0
  # The thresholds for objects that are not ordinary stars.
  oddities:
    # A star is a binary if two sets of lines fit better than one by this many standard deviations.
    double_lines: 3.3
    # A star is a binary if light of another temperature is this significant.
    second_light: 4.2
    # A carbon star's C₂ bands are this significant.
    carbon_bands: 5.0
    # A carbon star's C₂ bands are this deep, as a fraction of the continuum.
    carbon_depth: 0.12
    # A star is a carbon star too if its fitted excess of carbon takes this fraction of the flux
    # from 3800 to 5200 Å. Such bands pull Teff by hundreds of K.
    carbon_dimming: 0.09
    # A row is not valid if its Hα emission has a larger equivalent width, in Å.
    strong_emission: 10.0
  # The validity of the abundances, and the thresholds for peculiar ones.
  elements:
    # [C/Fe], [N/Fe], [Mg/Fe] and [Ba/Fe] are not valid with a larger total error, in dex. Each
    # limit is at most half the width of the fit's own prior.
    max_error: [0.45, 0.3, 0.12, 0.3]
    # A star is flagged if its [C/Fe] is two errors above this.
    carbon_enhanced: 0.7
    # The same for [Ba/Fe], in a star that is no supergiant.
    barium_star: 0.7
  # If this many stars have repeat visits, those recalibrate the random errors.
  min_repeats: 50
  # The random errors of the corrected method, from LAMOST's repeat visits.
  errors:
    # The error that noise causes is multiplied by this.
    factor: 1.1
    # This fraction of Teff is then added in quadrature, as a floor.
    teff: 0.002
    # The floor of log g, in dex.
    logg: 0.015
    # The floor of [Fe/H], in dex.
    feh: 0.01
    # The floor of [α/Fe], in dex.
    alpha: 0.02
    # The floor of [C/Fe], in dex.
    c_fe: 0.01
    # The floor of [N/Fe], in dex.
    n_fe: 0.02
    # The floor of [Mg/Fe], in dex.
    mg_fe: 0.01
    # The floor of [Ba/Fe], in dex.
    ba_fe: 0.01
    # The floor of A_V, in mag, from MaStar's repeat visits (§3.5).
    av: 0.049
    # The floor of the velocity at R = 2000, in km/s. It scales with the line width.
    rv: 4.5
  # The same for the paper's method.
  paper_errors:
    # This factor is larger, because uncorrected models err differently at each visit.
    factor: 3.0
    # So is the floor of Teff, a fraction of it.
    teff: 0.003
    # So is the floor of log g, in dex.
    logg: 0.03
    # The floor of [Fe/H], in dex.
    feh: 0.01
    # The floor of [α/Fe], in dex.
    alpha: 0.02
    # The floor of [C/Fe], in dex.
    c_fe: 0.01
    # The floor of [N/Fe], in dex.
    n_fe: 0.02
    # The floor of [Mg/Fe], in dex.
    mg_fe: 0.01
    # The floor of [Ba/Fe], in dex.
    ba_fe: 0.01
    # The floor of A_V, in mag, from MaStar's repeat visits (§3.5).
    av: 0.049
    # The floor of the velocity at R = 2000, in km/s. It scales with the line width.
    rv: 4.5

# Ages, masses, sizes and distances, from isochrones.
ages:
  # basti comes with starloom, mist and parsec are downloaded, and folder means your own.
  isochrones: "basti"
  # Folder of your own isochrone files, of MIST, PARSEC, BaSTI or FSPS.
  folder: "data/inputs/isochrones"
  # The density of stars at a distance d, in pc, is (1 + d / density_scale) ^ −density_power.
  density_scale: 300.0
  # 0 makes that density even.
  density_power: 3.5
  # An age is valid if its interval is under this share of the prior's.
  age_narrowing: 0.5
  # A star is off the isochrones if its labels lie more standard deviations than this from every
  # one.
  max_misfit: 4.0
  # So is one whose parallax, given its labels and magnitude, has a smaller chance than this.
  min_parallax_pvalue: 0.0005

# The Stellar Spectra Factory.
ssf:
  # With false, no SSF is trained, and a release holds none.
  train: true
  # A to K stars.
  N:
    # Range of Teff, K (SSF paper, Table 1).
    teff: [3700.0, 8700.0]
    # Range of log g, dex (SSF paper, Table 1).
    logg: [0.0, 6.0]
    # Range of [Fe/H], dex (SSF paper, Table 1).
    feh: [-1.5, 0.5]
  # M giants.
  gM:
    # Range of Teff, K (SSF paper, Table 1).
    teff: [3520.0, 4000.0]
    # The log g, in dex, of what counts as a giant.
    logg: [-1.0, 2.5]
    # Range of [Fe/H], dex (SSF paper, Table 1).
    feh: [-1.5, 0.4]
  # M dwarfs.
  dM:
    # Range of Teff, K (SSF paper, Table 1).
    teff: [3295.0, 4040.0]
    # The log g, in dex, of what counts as a dwarf.
    logg: [3.5, 6.0]
    # Range of [Fe/H], dex (SSF paper, Table 1).
    feh: [-1.0, 0.1]
  # B stars.
  B:
    # Range of Teff, K (SSF paper, Table 1).
    teff: [9000.0, 24000.0]
    # Range of absolute Gaia G, mag (SSF paper, Table 1).
    abs_g: [-5.2, 1.5]
  # The model of any star: the grid, times a Gaussian process for ln(star / grid).
  whole:
    # At wavelengths that the library lacks, the grid's lines take the correction that the fit
    # learnt from the calibrators, if those are all public or published.
    fit_correction: true
    # The [α/Fe] assumed for library stars of [Fe/H] ≤ −1 that have no known value. It falls to 0 at
    # [Fe/H] = 0. A prediction without `alpha` follows the same pattern.
    halo_alpha: 0.4
  # In physical units, M dwarfs take the bolometric corrections of Mann et al. 2015. If false, they
  # take the grid's.
  measured_m_dwarfs: true
  # The training stars. Sections are the SSF paper's.
  selection:
    # known trains on the library's own labels, and catalogue on the fitted ones. auto takes each
    # label from the library if it has one, and otherwise from the fit; for MILES, see
    # miles_fit_weight.
    labels: "auto"
    # With labels set to auto, MILES's labels are moved to the catalogue's scale, and then averaged
    # with the valid fits, which are more precise. This is the weight of the fit above 4400 K; it
    # falls to 0 at 4000 K. M dwarfs take their fits, and gM keeps MILES's own labels.
    miles_fit_weight: 0.5
    # Whether gM and dM treat a star without a known log g as a dwarf, as a giant, or as the fit
    # finds it (fitted).
    unknown_gravity: "fitted"
    # Dwarfs cooler than this, in K, are not dereddened by their fitted A_V, which is mostly the
    # models' error.
    min_dwarf_av_teff: 4500.0
    # The stars are binned in cells of this size in Teff (K), log g and [Fe/H] (§3.1). The size in
    # absolute G is that in log g.
    cell: [100.0, 0.2, 0.05]
    # Each cell keeps this many stars, those of highest S/N (§3.1).
    per_cell: 3
    # If more stars than this remain, the cells are thinned evenly.
    max_stars: 4000
    # With fewer stars in its range, a model stays untrained.
    min_stars: 5
    # A training spectrum needs at least this median S/N per pixel.
    min_snr: 5.0
    # A model covers the wavelengths at which this fraction of its stars has data.
    min_coverage: 0.8
    # A spectrum without an absolute flux calibration takes the continuum of its fitted model on
    # scales longer than this, in km/s.
    continuum_window_kms: 20709.0
  # svr is the paper's support-vector regression, and gp is a robust Gaussian process. best takes
  # whichever does better in nested cross-validation.
  regressor: "gp"
  # The stars are split into this many folds for cross-validation.
  folds: 5
  # Support-vector regression, one for each principal component of the flux.
  svr:
    # Residuals below this many standard deviations of a component cost nothing (§2).
    epsilon: 0.05
    # Cross-validation tries these values of the penalty C (§2).
    c: [0.01, 0.1, 1.0, 10.0, 100.0]
    # It also tries these values of the Gaussian kernel's γ (§2).
    gamma: [0.01, 0.1, 1.0, 10.0, 100.0]
  # Robust Gaussian-process regression of ln flux.
  gp:
    # A model also trains on the stars up to this many label steps outside its range.
    margin: 4.0
  # A prediction warns if it lies more label steps than this from every training star. A label step
  # is 0.05 in 5040/Teff, 0.5 in log g or 0.4 in [Fe/H].
  far: 2.0
  # R_V of the Cardelli et al. 1989 law (Eq. 2).
  r_v: 3.1
  # How predicted spectra are compared with observed ones, to score a model.
  comparison:
    # Flux ratios are averaged over this range, in vacuum Å.
    wavelengths: [3900.0, 7000.0]
    # Spectra are first scaled to a median of 1 over this range, in vacuum Å (§4.1.1).
    normalised_at: [5000.0, 5050.0]
    # This many Å are left out on each side of a strong line (§4.1.1).
    line_width: 10.0

# Comparisons with outside data.
validation:
  # Folder of reference tables, recognised by their columns: labels, dust-map reddening, Gaia
  # photometry and parallaxes, and PS1 or APASS magnitudes.
  folder: "data/inputs/references"
  # Where no id matches, a reference row within this many arcsec is the same star.
  match_radius: 3.0
  # The precision of A_V is measured on stars warmer than this, in K (Lazarz et al. 2022, §3.5).
  warm_teff: 5000.0
  # A star enters the colour–magnitude diagram if its parallax is this many times its error.
  min_parallax_snr: 5.0
  # A Balmer line's equivalent width is summed over this many Å on each side of it.
  balmer_half_width: 30.0
  # Its continuum is set by a further band on each side, this many Å wide.
  balmer_sideband: 25.0
