# Every key that a user's file could have.
causes:
- id: licence-server
  owner: config
  why: The solver's licence server has no seat left.
  next: "Free a seat: lmstat -a -c {server|SERVER}"
  next-on-efa: Free a seat.
  at-start: true
reasons:
- id: LicenceRefused
  meaning: A licence server refused the job.
  owner: config
  weight: 85
  blame: self
  says: got no licence
  causes: [licence-server]
  next: Ask for more seats.
rules:
- id: no-licence
  role: cause
  reason: LicenceRefused
  text: [no seat left on]
  regex: 'solver: '
  unless: retrying
  capture: 'no seat left on (?P<server>\S+)'
  fields: {product: solver}
  weight: 90
  blame: self
  fatal: true
  waited: false
  owner: config
  says: got no licence<< from {server}>>
  confirms: licence-server
  causes: [program-bug]
  next: Free a seat on {server}.
  examples: "solver: no seat left on lic-1"
- id: batch-size-probe
  role: harmless
  text: while probing the batch size
