package backup

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/cli/exact"
)

func only(b client.Bucket, into string, keys ...string) Selection {
	return Selection{Type: &b.Type, Buckets: []string{b.Name}, Keys: keys, Into: into}
}

func (s site) storedProps() map[client.Bucket]client.Props {
	s.t.Helper()
	stored, err := s.StoredProps(s.t.Context())
	must(s.t, err)
	return stored
}

// restorePart also checks that the review finds the cluster untouched, and foretells the counts.
func (s site) restorePart(file []byte, selection Selection) (preview Preview, said string) {
	s.t.Helper()
	job, notes := s.job()
	before := s.withoutDate()
	must(s.t, job.Restore(s.t.Context(), bytes.NewReader(file), RestoreOptions{selection, func(p Preview) error {
		preview = p
		wantEqual(s.t, s.withoutDate(), before)
		return nil
	}}))
	wantEqual(s.t, job.Counts(), Counts{Keys: preview.Keys, Written: preview.Create + preview.Overwrite, Unchanged: preview.Unchanged, Expired: preview.Expired})
	return preview, notes.String()
}

func (s site) refuses(file []byte, selection Selection, phrase string) {
	s.t.Helper()
	job, _ := s.job()
	before := s.withoutDate()
	err := job.Restore(s.t.Context(), bytes.NewReader(file), RestoreOptions{Selection: selection})
	wantError(s.t, err, phrase)
	wantError(s.t, err, "nothing was written")
	wantEqual(s.t, s.withoutDate(), before)
}

// withoutDate returns all that the cluster holds.
func (s site) withoutDate() string {
	_, rest, _ := strings.Cut(string(s.backup()), "\n")
	rest, _, _ = strings.Cut(rest, trailerOpening)
	lines := strings.Split(rest, "\n")
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// moved returns a bucket's values as they would be in another.
func moved(values map[client.Key][]client.Value, to client.Bucket) map[client.Key][]client.Value {
	all := map[client.Key][]client.Value{}
	for key, v := range values {
		all[to.Key(key.Name)] = v
	}
	return all
}

func TestRestoreOfOneBucket(t *testing.T) {
	ctx, s := t.Context(), newSite(t, 3, 3)
	s.Client = exact.AtMajority(s.Client)
	plain, multi, brief := s.fill()
	multiType, namesake := client.Bucket{Type: "multi"}, client.Bucket{Name: multi.Name}
	s.add(namesake.Key("one"), text("of the default type"))
	file, hadBrief, hadMulti := s.backup(), s.holds(brief), s.holds(multi)

	s.add(brief.Key("leased"), text("changed"))
	s.add(plain.Key("empty"), text("changed"))
	s.add(namesake.Key("one"), text("changed"))
	must(t, s.Delete(ctx, brief.Key("kept")), s.SetProps(ctx, brief, client.Props{"r": 2}), s.SetProps(ctx, plain, client.Props{"w": 1}))
	must(t, s.SetProps(ctx, multiType, client.Props{"allow_mult": false, "ttl": 60}))
	others, wantStored := s.holds(plain, namesake, brief), s.storedProps()

	// Under another name it has its properties, and the original stays as it is now.
	copied := client.Bucket{Name: "copy"}
	preview, _ := s.restorePart(file, only(brief, copied.Name))
	wantStored[copied] = client.Props{"ttl": 3600.0, "n_val": 3.0, "r": 1.0, "sloppy_quorum": true}
	wantEqual(t, preview, Preview{Keys: 2, Create: 2, Props: []PropsChange{{Bucket: "copy", Set: wantStored[copied]}}})
	wantEqual(t, s.holds(copied), moved(hadBrief, copied))

	// Its type has changed since, and stays so. The siblings survive all the same.
	copied.Type = multi.Type
	s.restorePart(file, only(multi, copied.Name))
	wantStored[copied] = client.Props{"allow_mult": true, "ttl": 0.0}
	wantEqual(t, s.holds(copied), moved(hadMulti, copied))
	wantEqual(t, s.storedProps(), wantStored)
	wantEqual(t, s.holds(plain, namesake, brief), others)
	preview, _ = s.restorePart(file, only(multi, copied.Name))
	wantEqual(t, preview, Preview{Keys: 2, Unchanged: 2, Props: []PropsChange{}})

	preview, _ = s.restorePart(file, only(brief, ""))
	wantEqual(t, preview, Preview{Keys: 2, Create: 1, Overwrite: 1, Props: []PropsChange{{Bucket: "brief", Set: client.Props{"r": 1.0}}}})
	wantEqual(t, s.holds(brief), hadBrief)
	s.wantProps(plain, client.Props{"w": 1})

	// A type alone is restored with its properties.
	s.add(multi.Key("several"), text("changed"))
	preview, _ = s.restorePart(file, Selection{Type: &multi.Type})
	wantEqual(t, preview, Preview{Keys: 2, Overwrite: 1, Unchanged: 1, Props: []PropsChange{{Type: "multi", Set: client.Props{"allow_mult": true, "ttl": 0.0}}}})
	wantEqual(t, s.holds(multi), hadMulti)

	preview, _ = s.restorePart(file, Selection{Type: new(""), Buckets: []string{plain.Name, namesake.Name}})
	wantEqual(t, preview, Preview{Keys: 3, Overwrite: 2, Unchanged: 1, Props: []PropsChange{{Bucket: "plain/ +", Reset: true}}})
}

func TestRestoreOfAPartCreatesOnlyItsType(t *testing.T) {
	source := newSite(t, 1, 3)
	must(t, source.SetProps(t.Context(), client.Bucket{Type: "multi"}, client.Props{"w": 3}), source.SetProps(t.Context(), client.Bucket{Type: "other"}, nil))
	multi := client.Bucket{Type: "multi", Name: "b"}
	must(t, exact.AtMajority(source.Client).Add(t.Context(), multi.Key("k"), text("x")))
	for _, keys := range [][]string{nil, {"k"}} {
		small := newSite(t, 1, 1)
		preview, notes := small.restorePart(source.backup(), only(multi, "", keys...))
		wantEqual(t, []int64{preview.Create, int64(len(preview.Props)), int64(strings.Count(notes, "lowered"))}, []int64{1, 1, 1})
		wantEqual(t, preview.Props[0].Create, true)
		wantEqual(t, small.storedProps(), map[client.Bucket]client.Props{{Type: "multi"}: {"active": true, "w": 1.0}})
		wantEqual(t, small.holds(multi), source.holds(multi))
	}
}

func TestRestoreOfSingleKeysLeavesTheOthersAndTheirProperties(t *testing.T) {
	ctx, s, b := t.Context(), newSite(t, 1, 1), client.Bucket{Name: "b"}
	expired := text("expired")
	expired.Expires = time.Now().Add(-time.Hour)
	file := sample(t, objectOf("one", text("then")), objectOf("two", text("x"), text("y")), objectOf("other", text("then")), objectOf("gone", expired))
	s.add(b.Key("one"), text("now"))
	s.add(b.Key("other"), text("now"))

	preview, _ := s.restorePart(file, only(b, "", "one", "gone"))
	wantEqual(t, preview, Preview{Keys: 2, Overwrite: 1, Expired: 1, Props: []PropsChange{}})
	wantEqual(t, s.holds(b), map[client.Key][]client.Value{b.Key("one"): {text("then")}, b.Key("other"): {text("now")}})
	s.refuses(file, only(b, "", "two"), `"b"/"two" needs a bucket that keeps siblings`)

	fresh, configured := client.Bucket{Name: "fresh"}, client.Bucket{Name: "configured"}
	s.restorePart(file, only(b, fresh.Name, "two"))
	wantEqual(t, s.holds(fresh), map[client.Key][]client.Value{fresh.Key("two"): {text("x"), text("y")}})
	must(t, s.SetProps(ctx, configured, client.Props{"r": 1}))
	s.restorePart(file, only(b, configured.Name, "one"))
	wantEqual(t, s.storedProps(), map[client.Bucket]client.Props{fresh: {"allow_mult": true}, configured: {"r": 1.0}})
}

func TestRestoreOfDatatypesUnderAnotherName(t *testing.T) {
	ctx, s := t.Context(), newSite(t, 1, 3)
	buckets := s.fillTyped()
	must(t, s.Increment(ctx, oldCounters.Key("alone"), 1))
	file := s.backup()
	for _, b := range buckets {
		want := s.fetch(b.Key("k"))
		for into, keys := range map[string][]string{"whole": nil, "single": {"k"}} {
			s.restorePart(file, only(b, into, keys...))
			want.Key.Bucket.Name = into
			wantEqual(t, s.fetch(want.Key), want)
		}
	}
	s.add(client.Bucket{Name: "plain"}.Key("x"), text("x"))
	s.refuses(file, only(oldCounters, "plain", "alone"), "needs a bucket that keeps siblings")

	// A precision cannot rise again, which is no reason to leave the keys.
	hlls := client.Bucket{Type: "hll"}
	must(t, s.SetProps(ctx, hlls, client.Props{"hll_precision": 10}))
	s.restorePart(file, only(client.Bucket{Type: "hll", Name: "b"}, "coarser"))
	wantEqual(t, s.fetch(client.Bucket{Type: "hll", Name: "coarser"}.Key("k")).Estimate, 2)
	_, notes := s.restore(file)
	wantError(t, errors.New(notes), "hll_precision 16, which is lowered to 10")

	other := newSite(t, 1, 3)
	must(t, other.SetProps(ctx, client.Bucket{Type: "set"}, client.Props{"datatype": "counter"}))
	other.refuses(file, Selection{}, "another datatype")
	other.refuses(file, only(client.Bucket{Type: "set", Name: "b"}, ""), "another datatype")
	other.restorePart(file, only(client.Bucket{Type: "map", Name: "b"}, ""))
}

func TestASelectionThatMatchesNothingIsRefused(t *testing.T) {
	s, b := newSite(t, 1, 1), client.Bucket{Name: "b"}
	file := sample(t, objectOf("k", text("x")))
	s.refuses(file, only(client.Bucket{Name: "c"}, ""), `no bucket "c"`)
	s.refuses(file, Selection{Type: new(""), Buckets: []string{"b", "c"}}, `no bucket "c"`)
	s.refuses(file, only(client.Bucket{Type: "t", Name: "b"}, ""), `one of that name with --type "default"`)
	s.refuses(file, Selection{Type: new("t")}, `nothing of the type "t"`)
	s.refuses(file, only(b, "", "k", "K"), `no key "b"/"K"`)
	// The part is whole only if the file is.
	s.refuses(file[:len(file)-2], only(b, "", "k"), "cut short")
}
