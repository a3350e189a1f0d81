# Background against signal events, by the four jets' azimuths.
_target_: lightning_rdiv.benchmarks.higgs.Higgs
