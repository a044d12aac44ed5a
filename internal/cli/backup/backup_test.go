package backup

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
)

func TestBackupAndRestore(t *testing.T) {
	ctx, source := t.Context(), newSite(t, 3, 3)
	plain, multi, brief := source.fill()
	binary, unused := client.Bucket{Type: "\xff", Name: "\xfe"}, client.Bucket{Type: "multi", Name: "unused"}
	must(t, source.SetProps(ctx, client.Bucket{Type: binary.Type}, nil), source.SetProps(ctx, unused, client.Props{"allow_mult": false}))
	source.add(binary.Key("\xfd\n"), text("x"))
	want, file := source.holds(plain, multi, brief, binary), source.backup()

	t.Run("everything survives into a smaller cluster", func(t *testing.T) {
		small := newSite(t, 1, 1)
		damaged := bytes.Replace(file, []byte("for ever"), []byte("for over"), 1)
		for _, bad := range [][]byte{damaged, file[:len(file)-1]} {
			job, _ := small.job()
			wantError(t, job.Restore(ctx, bytes.NewReader(bad), RestoreOptions{}), "nothing was written")
		}
		stored, err := small.StoredProps(ctx)
		must(t, err)
		wantEqual(t, len(stored)+len(small.holds(plain, brief)), 0)

		counts, notes := small.restore(file)
		wantEqual(t, counts, Counts{Keys: 7, Written: 7})
		wantEqual(t, small.holds(plain, multi, brief, binary), want)
		small.wantProps(brief, client.Props{"ttl": 3600, "n_val": 1, "r": 1, "sloppy_quorum": true})
		small.wantProps(unused, client.Props{"allow_mult": false, "w": 1})
		if strings.Count(notes, "lowered") != 2 {
			t.Errorf("the notes on n_val and w are %q", notes)
		}
	})

	t.Run("what was changed is undone, and all else is left alone", func(t *testing.T) {
		source.add(multi.Key("one"), text("one more"))
		source.add(plain.Key("new"), text("not in the file"))
		relabelled := rich()
		relabelled.Indexes["n_int"] = []string{"1"}
		must(t, source.Put(ctx, multi.Key("several"), text("same")), source.Put(ctx, plain.Key("../a b+%2F"), relabelled), source.Delete(ctx, brief.Key("kept")))
		must(t, source.SetProps(ctx, plain, client.Props{"w": "all"}), source.SetProps(ctx, brief, client.Props{"ttl": 5, "pw": 1}))
		must(t, source.SetProps(ctx, client.Bucket{Type: "multi"}, client.Props{"allow_mult": false, "ttl": 5}))
		before, err := source.Get(ctx, plain.Key("empty"))
		must(t, err)

		counts, _ := source.restore(file)
		wantEqual(t, counts, Counts{Keys: 7, Written: 4, Unchanged: 3})
		want[plain.Key("new")] = []client.Value{text("not in the file")}
		wantEqual(t, source.holds(plain, multi, brief, binary), want)
		after, err := source.Get(ctx, plain.Key("empty"))
		must(t, err)
		wantEqual(t, after.Values[0].Modified, before.Values[0].Modified)
		source.wantProps(plain, client.Props{"w": "quorum"})
		source.wantProps(brief, client.Props{"ttl": 3600, "pw": 0})
		source.wantProps(multi, client.Props{"allow_mult": true, "ttl": 0, "w": 3})

		counts, _ = source.restore(file)
		wantEqual(t, counts, Counts{Keys: 7, Unchanged: 7})
	})
}

// sample returns a backup of the objects, which are all in one bucket.
func sample(t testing.TB, objects ...client.Object) []byte {
	var file bytes.Buffer
	archive, err := newArchiveWriter(&file)
	bucket := objects[0].Key.Bucket
	must(t, err, archive.write(item{Settings: scopeOf(bucket, client.Props{"allow_mult": true})}), archive.write(item{Bucket: scopeOf(bucket, nil)}))
	for _, o := range objects {
		must(t, archive.write(item{Record: RecordOf(o)}))
	}
	must(t, archive.finish())
	return file.Bytes()
}

func objectOf(name string, values ...client.Value) client.Object {
	return client.Object{Key: client.Bucket{Name: "b"}.Key(name), Values: values}
}

func TestRestoreOfValuesThatTheClusterCannotHold(t *testing.T) {
	s, b := newSite(t, 1, 1), client.Bucket{Name: "b"}
	expired := text("expired")
	expired.Expires = time.Now().Add(-time.Hour)
	s.add(b.Key("gone"), text("since"))
	objects := []client.Object{objectOf("gone", expired), objectOf("half", expired, text("live")), objectOf("large", text(strings.Repeat("x", 2<<10)))}
	for i := range keysPerRead { // into a second batch
		objects = append(objects, objectOf(fmt.Sprint(i), expired))
	}
	job, notes := s.job()
	wantError(t, job.Restore(t.Context(), bytes.NewReader(sample(t, append(objects, objectOf("last", text("x")))...)), RestoreOptions{}), "1 of 1004 keys could not be loaded")
	wantError(t, errors.New(notes.String()), `"b"/"large"`)
	wantEqual(t, s.holds(b), map[client.Key][]client.Value{b.Key("gone"): {text("since")}, b.Key("half"): {text("live")}, b.Key("last"): {text("x")}})
	wantEqual(t, job.Counts(), Counts{Keys: 1004, Written: 2, Failed: 1, Expired: 1001})
}

func verify(t *testing.T, file []byte) (int64, error) {
	return New(&client.Client{}, &notes{}).Verify(t.Context(), bytes.NewReader(file), Selection{})
}

func TestEveryCutAndEveryDamagedByteIsRefused(t *testing.T) {
	file := sample(t, objectOf("a", rich(), text("x")), objectOf("b", text("y")))
	if keys, err := verify(t, file); keys != 2 || err != nil {
		t.Fatalf("the whole file has %d keys: %v", keys, err)
	}
	for i := range file {
		damaged := bytes.Clone(file)
		damaged[i] ^= 1 << (i % 8)
		if _, err := verify(t, damaged); err == nil {
			t.Fatalf("accepted with byte %d changed:\n%s", i, damaged)
		}
		if _, err := verify(t, file[:i]); err == nil || i >= len(headerOpening) && !errors.Is(err, errCut) {
			t.Fatalf("cut after %d bytes: %v", i, err)
		}
	}
	lines := bytes.SplitAfter(file, []byte("\n"))
	for phrase, bad := range map[string][]byte{
		"more after its end":      bytes.Repeat(file, 2),
		"checksum does not match": bytes.Replace(file, lines[4], nil, 1),
		"format version 2":        bytes.Replace(file, []byte(`"version":1`), []byte(`"version":2,"new":true`), 1),
		"use kvd import":          lines[4],
	} {
		_, err := verify(t, bad)
		wantError(t, err, phrase)
	}
}

// The file was written by the first release, and must never be made again.
func TestBackupOfFormatVersion1IsRead(t *testing.T) {
	file, err := os.ReadFile("testdata/version1.kvd")
	must(t, err)
	s, b := newSite(t, 1, 1), client.Bucket{Name: "b"}
	s.restore(file)
	wantEqual(t, s.holds(b), map[client.Key][]client.Value{b.Key("a"): {rich(), text("x")}, b.Key("\xff"): {text("y")}})
}

func TestLargeMetadataAndEveryParameterSurviveABackup(t *testing.T) {
	from, to, b := newSite(t, 1, 1), newSite(t, 1, 1), client.Bucket{Name: "b"}
	v := client.Value{Data: []byte("v"), ContentType: "multipart/form-data; boundary=X; name=\"\xe9\"; charset=utf-8"}
	v.Links = slices.Repeat([]client.Link{{Bucket: "other", Key: "key", Tag: "tag"}}, 2000)
	wantError(t, from.Put(t.Context(), b.Key("k"), v), "bytes as headers")
	must(t, from.Batch(t.Context(), []client.Op{{Verb: client.OpPut, Key: b.Key("k"), Value: v, LargeMetadata: true}})[0].Err)
	to.restore(from.backup())
	wantEqual(t, to.holds(b), map[client.Key][]client.Value{b.Key("k"): {v}})
}
