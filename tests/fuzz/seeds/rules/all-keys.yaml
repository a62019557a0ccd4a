causes: [{id: mine, owner: code, why: Because., next: "do {it|that}<< at {peer}>>", at-start: true}]
reasons: [{id: Mine, meaning: It broke., weight: 70, blame: self, causes: [mine]}]
rules:
- {id: a, reason: Mine, text: [broke, "broke 12"], regex: '(?P<rank>\d+)', unless: never, fatal: true, examples: broke 1}
- {id: b, role: context, fact: worker-row, text: 1234, capture: '(?P<local_rank>\d+)', fields: {a: b}}
