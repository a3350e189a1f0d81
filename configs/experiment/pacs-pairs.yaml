# Every pair of domains, and each domain against itself.
extends: pacs
sizes: [200]
variants:
  - {p: art_painting, q: cartoon}
  - {p: art_painting, q: photo}
  - {p: art_painting, q: sketch}
  - {p: cartoon, q: photo}
  - {p: cartoon, q: sketch}
  - {p: photo, q: sketch}
  - {p: art_painting, q: art_painting}
  - {p: cartoon, q: cartoon}
  - {p: photo, q: photo}
  - {p: sketch, q: sketch}
presets:
  quick: {sizes: [50]}
  docs: {sizes: [200], methods: [rdiv], repeats: 4, tests: 25, null_tests: null}
