package mutants

import (
	"flag"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var (
	runMutants = flag.Bool("mutants", false, "require each mutant's scenario to fail")
	tries      = flag.Int("tries", 5, "how often a scenario must pass as it is, and fail on its mutant")
	simulate   = flag.Int("simulate", 0, "report which mutants the random simulation finds within so many `seeds`")
)

// The packages that hold scenarios, and the simulation.
const (
	requests   = "test/requests"
	moves      = "test/moves"
	healing    = "test/healing"
	queries    = "test/queries"
	identity   = "test/identity"
	edges      = "test/edges"
	protobuf   = "test/protobuf"
	simulation = "test/sim"
)

// randomRun is the simulation's test that has a subtest for each seed.
const randomRun = "TestPromisesHoldUnderRandomFaults"

// A mutant is the product with one rule broken.
type mutant struct {
	name  string
	edits []edit
	// The scenario is a test in pkg.
	pkg, scenario string
	// symptom is a regular expression for the scenario's complaint, so that a failure for another reason does not count.
	symptom string
}

var mutants = slices.Concat(actorMutants, writeMutants, quorumMutants, readMutants, queryMutants, feedMutants, mirrorMutants, moveMutants, sweepMutants, agreementMutants, tryMutants, filterMutants, datatypeMutants, identityMutants, stateMutants, dropMutants, storageMutants, countMutants, admissionMutants)

func TestEveryEditAppliesExactlyOnce(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			if len(m.detours(t)) == 0 {
				t.Error("the mutant changes nothing")
			}
		})
	}
}

func TestEveryMutantNamesATestThatExists(t *testing.T) {
	for _, m := range mutants {
		files, err := filepath.Glob(filepath.Join(root, m.pkg, "*_test.go"))
		check(t, err)
		if !slices.ContainsFunc(files, func(file string) bool { return strings.Contains(read(t, file), "\nfunc "+m.scenario+"(") }) {
			t.Errorf("%s: %s has no %s", m.name, m.pkg, m.scenario)
		}
	}
}

func TestAScenarioCatchesEachMutant(t *testing.T) {
	if !*runMutants {
		t.Skip("this compiles the product again; pass -mutants")
	}
	overlay, binaries, parent := writeOverlay(t), map[string]binary{}, t
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			b, built := binaries[m.pkg]
			if !built {
				b = build(parent, m.pkg, overlay) // it must outlast this subtest
				binaries[m.pkg] = b
			}
			t.Parallel()
			args := []string{"-test.run=^" + m.scenario + "$", "-test.v", "-test.timeout=2m"}
			symptom := regexp.MustCompile(`(?m)^.*\.go:\d+: .*(` + m.symptom + `).*$`)
			for try := range max(1, *tries) {
				output, passed := b.run(t, intact, args...)
				if !passed || !strings.Contains(output, "--- PASS: "+m.scenario+" ") {
					t.Fatalf("%s does not pass without the mutant:\n%s", m.scenario, output)
				}
				output, passed = b.run(t, m.name, args...)
				switch complaint := symptom.FindString(output); {
				case passed:
					t.Fatalf("the mutant survived %s on try %d", m.scenario, try+1)
				case complaint == "" || crashed(output):
					t.Fatalf("%s failed, but not with %q alone:\n%s", m.scenario, m.symptom, output)
				case try == 0:
					t.Logf("%s: %.200s", m.scenario, strings.TrimSpace(complaint))
				}
			}
		})
	}
}

// crashed reports whether tests ended in a panic or a timeout, rather than on an assertion.
func crashed(output string) bool {
	return regexp.MustCompile(`(?m)^(panic|fatal error): `).MatchString(output)
}

// Some mutants need a schedule that chance hardly ever finds, or a part that the simulation does not run.
func TestWhichMutantsTheSimulationFinds(t *testing.T) {
	if *simulate <= 0 {
		t.Skip("each mutant costs a simulation; pass -simulate SEEDS")
	}
	b := build(t, simulation, writeOverlay(t))
	args := []string{"-test.run=^" + randomRun + "$", "-test.failfast", "-seeds", strconv.Itoa(*simulate), "-failures", t.TempDir()}
	t.Run(intact, func(t *testing.T) {
		if output, passed := b.run(t, intact, append(args, "-test.v")...); !passed || !strings.Contains(output, "--- PASS: "+randomRun) {
			t.Fatalf("the simulation does not pass without a mutant:\n%s", output)
		}
	})
	failedSeed := regexp.MustCompile(`--- FAIL: \S+/(\S+).*\n\s*(.*)`)
	var found, missed []string
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			output, passed := b.run(t, m.name, args...)
			if seed := failedSeed.FindStringSubmatch(output); seed != nil {
				found = append(found, m.name)
				t.Logf("found by %s: %.200s", seed[1], seed[2])
				return
			}
			missed = append(missed, m.name)
			if !passed {
				t.Logf("the run failed, but no seed's check did:\n%.2000s", output)
			}
		})
	}
	t.Logf("%d seeds find %d of %d mutants\nfound: %s\nmissed: %s",
		*simulate, len(found), len(found)+len(missed), strings.Join(found, ", "), strings.Join(missed, ", "))
}
