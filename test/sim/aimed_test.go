package sim

// isolate cuts m off from about a share of the others. If it is only mute, it still hears them.
func (w *world) isolate(m *machine, share float64, mute bool) {
	for _, other := range w.othersThan(m) {
		if w.dice.chance(share) {
			w.cut(m, other, mute)
		}
	}
}

func (w *world) cut(from, to *machine, oneWay bool) {
	w.journal.note("cut %s from %s (one way: %t)", from.Name, to.Name, oneWay)
	if w.cluster.Net.Cut(from.Name, to.Name); !oneWay {
		w.cluster.Net.Cut(to.Name, from.Name)
	}
}

func (w *world) mendNetwork() {
	w.journal.note("all cuts heal")
	w.cluster.Net.Heal()
}

// rewire leaves no cuts but a few around m.
func (w *world) rewire(m *machine) {
	w.mendNetwork()
	w.isolate(m, 0.3, false)
}

func (w *world) crashAnother(m *machine) {
	if other := w.anyMachine(); other != m {
		w.crash(other)
	}
}

// bounce crashes m, and starts it again at once.
func (w *world) bounce(m *machine) {
	if m.interrupt(outage{meanwhile: func() {}}) {
		w.journal.note("%s crashes", m.Name)
	}
}
