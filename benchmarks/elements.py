"""The accuracy of the abundances, printed as Markdown.

    python benchmarks/elements.py [SECTION...]    # needs `make`'s download of MILES, and ../shared

See libraries.py for the halves. Named stars and the counts of flags are from both halves.
"""

import argparse
import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import libraries
import numpy as np
import pandas as pd
from libraries import SAMPLES, THREE, summary

import starloom
from starloom.catalogue.build import Builder
from starloom.catalogue.fitters import choose_fitter
from starloom.fitting.correction import Corrections
from starloom.schema import ELEMENTS, LABELS
from starloom.schema.catalogue import has_flag
from starloom.spectral.abundances import usual_alpha
from starloom.spectral.lattice import Lattice
from starloom.spectral.lsf import PIXEL_VARIANCE, shortfall, smooth
from starloom.statistics import pair_deltas, pairs, scatter, width

PECULIAR = "carbon_enhanced", "barium_star", "metallic_lined"
HYPATIA = {"c_fe": "hypatia_c_fe", "mg_fe": "hypatia_mg_fe", "ba_fe": "hypatia_y_fe"}
NAMED = "0797", "0848", "0231", "0799", "0029", "0720", "0246"
HOSTS = 6
"""Real stars into which each synthetic change is injected."""


def kinds(rows):
    """FGK dwarfs and giants."""
    rows = rows[rows["teff"].between(4000, 7000)]
    return {"Dwarfs": rows[rows["logg"] > 3.5], "Giants": rows[rows["logg"] <= 3.5]}


def valid(rows, name):
    return rows[name].where(rows[f"{name}_valid"])


def flags_of(row):
    return " ".join(name for name in (*PECULIAR, "carbon_star") if has_flag(row["flags"], name))


class Elements:
    def __init__(self, miles, half, fitter=None):
        self.half, self.params = half, choose_fitter(None)[1]
        self.fitter = fitter or choose_fitter(None)[0]
        self.spectra, references = libraries.miles(starloom.read_spectra(miles))
        known = pd.read_csv(SAMPLES / "miles-abundances.csv", dtype={"star_id": str})
        known = known.set_index("star_id").reindex(references["name"])
        self.references = references.assign(
            **{name: known[name].to_numpy() for name in ("sptype", *HYPATIA.values())}
        )

    def fit(self, spectra, references=None, fitter=None):
        fitter = fitter or self.fitter
        rows = Builder(spectra, fitter.fit(spectra), fitter, self.params.catalogue).catalogue()
        rows = rows.to_dataframe()
        return (
            rows
            if references is None
            else rows.join(references.rename(columns={n: f"{n}_of_reference" for n in rows}))
        )

    def chosen(self, rows):
        return rows[rows["half"] == self.half]

    @cached_property
    def miles(self):
        return self.fit(self.spectra, self.references)

    @cached_property
    def indo_us_library(self):
        names = libraries.modern_labels()["name"]
        return libraries.indo_us_more(dict(zip(names, names.index, strict=True)))

    @cached_property
    def lamost_library(self):
        spectra, references = libraries.lamost("lamost-dr10")
        kept = (references["half"] == self.half).to_numpy()
        return spectra.isel(spectrum=kept), references[kept].reset_index(drop=True)

    @cached_property
    def lamost(self):
        return self.fit(*self.lamost_library)

    @cached_property
    def injections(self):
        """Each synthetic change, times the MILES stars nearest to its labels; with their moves."""
        file = dict(np.load(Path(__file__).with_name("off_node_elements.npz")))
        flux, (first, last) = np.exp(5e-4 * file["ln_flux"]), file["log_wavelength"]
        own = Lattice(first, (last - first) / (flux.shape[1] - 1), flux.shape[1])
        lattice, pixels = self.fitter.basis.lattice, np.arange(own.size)
        places = own.position_of(lattice.wavelength)
        sigma = self.spectra["lsf_sigma"].median("spectrum").fillna(1).values
        sigma = np.interp(pixels, places, np.sqrt(sigma**2 + PIXEL_VARIANCE))
        flux = smooth(
            flux, shortfall(file["sigma_kms"], sigma * lattice.pixel_speed) / own.pixel_speed
        )
        stars, found = self.chosen(self.miles).query("feh_valid and c_fe < 0.7"), []
        for labels, element, dex, changed in zip(
            file["labels"], file["element"], file["dex"], flux, strict=True
        ):
            if not element:
                usual = changed
                distances = (((stars[THREE] - labels) / np.array([150, 0.5, 0.3])) ** 2).sum(axis=1)
                hosts = stars.loc[distances.nsmallest(HOSTS).index]
                spectra = self.spectra.isel(spectrum=hosts.index)
                continue
            factor = np.interp(places, pixels, changed / usual).astype("f4")
            rows = self.fit(
                spectra.assign(flux=spectra["flux"] * factor, ivar=spectra["ivar"] / factor**2)
            )
            moves = {f"move_{n}": rows[n] - hosts[n].to_numpy() for n in (*THREE, *ELEMENTS)}
            moves |= {f"host_{n}": hosts[n].to_numpy() for n in THREE}
            moves["host_valid"] = hosts[f"{element}_valid"].to_numpy()
            found.append(
                rows.assign(
                    **moves, element=element, dex=dex, star="{:g}, {:g}, {:g}".format(*labels)
                )
            )
        return pd.concat(found, ignore_index=True)

    def injected(self):
        """Changes between the nodes, injected into MILES's stars: what comes back"""
        rows = self.injections
        for (name, large), own in rows.groupby(["element", rows["dex"] > 1]):
            used = own[own[f"{name}_valid"] & own["host_valid"]]
            moves, dex = used[f"move_{name}"], used["dex"]
            slope = moves @ dex / (dex @ dex)
            yield {
                "Element": name + ", +1.1 to +2.5" * large,
                "N": f"{len(used)} of {len(own)}",
                "Slope": f"{slope:.2f}",
                "Scatter": f"{scatter(moves - slope * dex):.2f}",
            }

    def carbon(self):
        """Carbon injected into metal-poor stars: the largest moves of the valid rows"""
        for (star, dex), rows in self.injections.query("dex > 1").groupby(["star", "dex"]):
            yield {
                "Star": star,
                "Added": dex,
                "Valid": f"{rows['valid'].sum()} of {len(rows)}",
                "Flagged": has_flag(rows["flags"], "carbon_enhanced").sum(),
                "Found": f"{rows['move_c_fe'].median():.2f}",
                "Hosts' [Fe/H]": f"{rows['host_feh'].median():.1f}",
                "Teff": f"{rows['move_teff'][rows['valid']].abs().max():.0f}",
                "[Fe/H]": f"{rows['move_feh'][rows['feh_valid']].abs().max():.2f}",
            }

    def instruments(self):
        """Indo-US − MILES for the same stars; and LAMOST's repeats"""
        theirs = self.chosen(self.fit(*self.indo_us_library)).drop_duplicates("star_id")
        ours, theirs = self.miles.set_index("star_id"), theirs.set_index("star_id")
        visits = self.fit(starloom.read_spectra(SAMPLES / "lamost-repeats"))
        for name in ELEMENTS:
            both = pd.concat([valid(theirs, name), valid(ours, name)], axis=1).dropna()
            gaps = both.iloc[:, 0] - both.iloc[:, 1]
            used = visits[visits[f"{name}_valid"]]
            first, second = pairs(used["star_id"].to_numpy())
            deltas = pair_deltas(used[name].values, used[f"{name}_err"].values, first, second)
            yield {
                "Element": name,
                "Stars": len(gaps),
                "Offset / scatter": summary(name, gaps),
                "95% within": f"{gaps.abs().quantile(0.95):.2f}",
                "Rank correlation": f"{both.corr('spearman').iloc[0, 1]:.2f}",
                "Repeat pairs": len(deltas),
                "Width": f"{width(deltas):.2f}" if len(deltas) else "",
            }

    def hypatia(self):
        """MILES − Hypatia, whose yttrium stands for barium: offset / scatter"""
        for kind, rows in kinds(self.chosen(self.miles)).items():
            for name, column in HYPATIA.items():
                gaps = (valid(rows, name) - rows[column]).dropna()
                known, feh = rows[column][gaps.index], rows["feh"][gaps.index]
                guess = usual_alpha(feh, 0.3) * (name == "mg_fe")
                yield {
                    "Stars": kind,
                    "Element": name,
                    "N": len(gaps),
                    "Fit": summary(name, gaps),
                    "95% within": f"{gaps.abs().quantile(0.95):.2f}",
                    "Guess from [Fe/H]": summary(name, guess - known),
                }

    def dredge_up(self):
        """MILES's disc stars, in the catalogue and against the bare grid: median / scatter"""
        disc = self.chosen(self.miles).query("feh_valid and -0.4 < feh < 0.3")
        for kind, rows in kinds(disc.query("4500 < teff < 6200 and logg > 2")).items():
            bare = self.against_the_grid(rows)
            yield (
                {"Stars": kind, "N": len(rows)}
                | {name: summary(name, valid(rows, name)) for name in ELEMENTS}
                | {f"{n}, grid": summary(n, bare[f"model_{n}"]) for n in ("c_fe", "n_fe")}
            )

    def against_the_grid(self, rows):
        """Fits at the rows' own labels with uncorrected models, whose C and N are the Sun's."""
        whole = self.fitter.corrections.folds[-1]
        bare = replace(
            whole, spline=0 * whole.spline, map_weights=0 * whole.map_weights, library=""
        )
        fitter = replace(self.fitter, corrections=Corrections("bare", (bare,), {}))
        held = {f"prior_{name}": ("spectrum", rows[name].values) for name in LABELS}
        held |= {f"prior_{name}_err": ("spectrum", np.zeros(len(rows))) for name in LABELS}
        return self.fit(self.spectra.isel(spectrum=rows.index).assign(held), fitter=fitter)

    def discs(self):
        """[Fe/H] from −0.9 to −0.3, parted by Hypatia's [Mg/Fe] of 0.2: median / scatter"""
        without = self.fit(self.spectra, self.references, self.without_elements)
        for title, rows, name in (
            ("[α/Fe], without elements", without, "alpha"),
            ("[α/Fe]", self.miles, "alpha"),
            ("[Mg/Fe]", self.miles, "mg_fe"),
        ):
            for kind, own in kinds(self.chosen(rows).query("-0.9 < feh < -0.3")).items():
                mg = own["hypatia_mg_fe"]
                thin, thick = (valid(own, name)[side].dropna() for side in (mg < 0.2, mg >= 0.2))
                yield {
                    "Quantity": title,
                    "Stars": f"{kind}, {len(thin)} and {len(thick)}",
                    "Thin disc": summary(name, thin),
                    "Thick disc": summary(name, thick),
                    "Pairs in order": f"{np.mean(thick.values[:, None] > thin.values):.0%}",
                }

    def named(self):
        """Stars that are known to be peculiar"""
        metallic = self.miles["sptype"].str.fullmatch(r"A\d?m|Fm", na=False)
        rows = self.miles[self.miles["name"].isin(NAMED) | metallic]
        for _, row in pd.concat([rows, self.fit(*metal_poor())]).iterrows():
            yield (
                {"Star": row["name"], "Valid": row["valid"], "Teff": f"{row['teff']:.0f}"}
                | {"[Fe/H]": f"{row['feh']:+.2f}"}
                | {
                    name: f"{row[name]:+.2f} ± {row[f'{name}_err_total']:.2f}"
                    + " *" * (not row[f"{name}_valid"])
                    for name in ELEMENTS
                }
                | {"Flags": flags_of(row)}
            )

    def flagged(self):
        """The share of valid rows with each flag, the truly peculiar stars included"""
        for title, rows in (("MILES", self.miles), ("LAMOST", self.lamost)):
            flags = rows["flags"][rows["valid"]]
            yield {"Stars": title, "N": len(flags)} | {
                name: f"{has_flag(flags, name).mean():.1%}" for name in PECULIAR
            }

    def domain(self):
        """MILES's stars with noise added: the share that is valid, and its median total error"""
        used = self.chosen(self.miles).query("feh_valid")
        spectra = self.spectra.isel(spectrum=used.index)
        cells = pd.cut(used["teff"], (3800, 4500, 5500, 6500, 8000)).astype(str)
        cells += np.where(used["feh"] > -1, ", above −1", ", below −1")
        for snr in (100, 30, 10):
            rows = self.fit(libraries.noisy(spectra, snr))
            for cell, own in rows.groupby(cells.to_numpy()):
                yield {"S/N": snr, "Teff, [Fe/H]": cell, "N": len(own)} | {
                    name: f"{good.mean():.0%}, {own[f'{name}_err_total'][good].median():.2f}"
                    for name in ELEMENTS
                    for good in [own[f"{name}_valid"]]
                }

    @cached_property
    def without_elements(self):
        settings = self.fitter.settings.model_copy(update={"elements": False})
        return replace(self.fitter, settings=settings)

    def labels(self):
        """FGK stars' labels without and with the elements: offset / scatter"""
        spocs = self.references.assign(**{f"ref_{n}": self.references[f"spocs_{n}"] for n in THREE})
        samples = {
            "MILES": (self.spectra, self.references),
            "MILES, SPOCS": (self.spectra, spocs),
            "Indo-US": self.indo_us_library,
            "LAMOST": self.lamost_library,
        }
        for title, (spectra, references) in samples.items():
            kept = references["ref_teff"].between(4000, 7000) & (references["half"] == self.half)
            library = spectra.isel(spectrum=kept.values), references[kept].reset_index(drop=True)
            for how, fitter in (("without", self.without_elements), ("with", self.fitter)):
                rows = self.fit(*library, fitter).query("valid")
                yield {"Stars": title, "Elements": how, "Valid": len(rows)} | {
                    name: summary(name, rows[name] - rows[f"ref_{name}"]) for name in THREE
                }

    def speed(self):
        """CPU time of one fit, in ms: the least of five runs, taken by turns"""
        for title, spectra in (("MILES", self.spectra), ("LAMOST", self.lamost_library[0])):
            spectra = spectra.isel(spectrum=slice(None, None, spectra.sizes["spectrum"] // 80))
            times = np.zeros((5, 2))
            for run, column in np.ndindex(times.shape):
                start = time.process_time()
                self.fit(spectra, fitter=(self.without_elements, self.fitter)[column])
                times[run, column] = 1e3 * (time.process_time() - start) / spectra.sizes["spectrum"]
            without, with_ = times.min(axis=0)
            yield {"Spectra": title, "Without": f"{without:.1f}", "With": f"{with_:.1f}"} | {
                "Ratio": f"{with_ / without:.2f}"
            }


def metal_poor():
    paths = sorted(path for path in (SAMPLES / "metal-poor").iterdir())
    spectra = starloom.read_spectra(
        paths, resolving_power=35_000, air=True, flux_calibration="normalised"
    )
    return spectra, pd.DataFrame({"name": [path.name.split(".")[0] for path in paths]})


SECTIONS = (
    *("injected", "carbon", "instruments", "hypatia", "dredge_up", "discs"),
    *("named", "flagged", "domain", "labels", "speed"),
)


def report(elements, sections):
    for name in sections:
        section = getattr(elements, name)
        rows = list(section())
        table = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
        print(f"## {section.__doc__}\n")
        print(
            *("| " + " | ".join(map(str, line)) + " |" for line in table), "", sep="\n", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=SECTIONS)
    parser.add_argument("--miles", default=Path(__file__).parents[1] / "data/downloads/miles")
    parser.add_argument("--half", choices=("test", "tuning"), default="test")
    options = parser.parse_args()
    report(Elements(options.miles, options.half), options.sections)
