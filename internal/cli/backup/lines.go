package backup

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/text/transform"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/strict"
	"github.com/kvd/kvd/internal/cli/exact"
)

// Export writes a bucket's keys as JSON Lines.
func (j *Job) Export(ctx context.Context, bucket client.Bucket, w io.Writer) error {
	j.report.Stage("Exporting", -1)
	out := bufio.NewWriter(w)
	if err := j.save(ctx, bucket, func(o client.Object) error { return writeLine(out, RecordOf(o)) }); err != nil {
		return err
	}
	return out.Flush()
}

// Import reads JSON Lines twice: to check every line, and then to load them. Of
// several lines for one key, the last counts.
func (j *Job) Import(ctx context.Context, bucket client.Bucket, file io.ReadSeeker, limits Limits) error {
	props, err := j.client.Props(ctx, bucket)
	if err != nil {
		return err
	}
	rules := rulesFor(props, limits)

	j.report.Stage("Checking", -1)
	total := int64(0)
	// A key counts as expired if its last line is, and then none of its earlier lines is loaded either.
	expired := map[client.Key]bool{}
	if err := readLines(file, bucket, rules, func(o client.Object, invalid error) error {
		total++
		switch {
		case invalid != nil:
			j.skip(invalid)
		case len(exact.Unexpired(o.Values, time.Now())) == 0:
			expired[o.Key] = true
		default:
			delete(expired, o.Key)
		}
		j.report.Advance(1)
		return ctx.Err()
	}); err != nil {
		return fmt.Errorf("%w; nothing was written", err)
	}
	if j.counts.Failed > 0 {
		return fmt.Errorf("%d of %d lines cannot be imported (%s); nothing was written", j.counts.Failed, total, j.named())
	}

	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	j.report.Stage("Importing", total)
	l := loader{job: j}
	if err := readLines(file, bucket, rules, func(o client.Object, invalid error) error {
		if invalid != nil {
			return fmt.Errorf("the file has changed since it was checked: %w", invalid)
		}
		if expired[o.Key] {
			o.Values = nil
		}
		return l.add(ctx, o)
	}); err != nil {
		return err
	}
	return l.finish(ctx)
}

// readLines visits each line that is not blank, with its object or why it is invalid.
func readLines(r io.Reader, bucket client.Bucket, rules rules, visit func(client.Object, error) error) error {
	lines := bufio.NewScanner(transform.NewReader(r, strict.Text()))
	lines.Buffer(nil, maxLineBytes)
	lines.Split(anyLines)
	number := 1
	for ; lines.Scan(); number++ {
		// Files that were joined have a byte order mark where each began.
		line := bytes.Trim(lines.Bytes(), " \t\ufeff")
		if len(line) == 0 {
			continue
		}
		o, invalid := parseRecord(line, bucket, rules)
		if invalid != nil {
			invalid = fmt.Errorf("line %d: %w", number, invalid)
		}
		if err := visit(o, invalid); err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("line %d: %w", number, err)
	}
	return nil
}

// anyLines ends a line at LF, CRLF or CR. JSON cannot have a bare CR in a string.
func anyLines(data []byte, atEOF bool) (int, []byte, error) {
	switch end := bytes.IndexAny(data, "\r\n"); {
	case end < 0 || end == len(data)-1 && data[end] == '\r':
		return bufio.ScanLines(data, atEOF)
	case bytes.HasPrefix(data[end:], []byte("\r\n")):
		return end + 2, data[:end], nil
	default:
		return end + 1, data[:end], nil
	}
}

func parseRecord(line []byte, bucket client.Bucket, rules rules) (client.Object, error) {
	record, err := parseLine[Record](line)
	if err != nil {
		return client.Object{}, err
	}
	o, err := record.object(bucket)
	if err != nil {
		return o, err
	}
	for i := range o.Values {
		switch v := &o.Values[i]; {
		case v.Exact != nil && !agreesWithExact(*v):
			return o, errors.New(`its "exact" says something else than its "content_type" or "meta"; change both, or leave one out`)
		case v.Exact == nil && v.ContentType == "":
			v.ContentType = PlainType(v.Data)
		}
	}
	return o, rules.admit(o)
}

// agreesWithExact is false if only one form has been edited, since nothing tells which. It leaves other faults to admit.
func agreesWithExact(v client.Value) bool {
	both, bothErr := exact.Content(v).Normalize(1)
	alone, aloneErr := exact.Content(client.Value{Exact: v.Exact}).Normalize(1)
	return bothErr != nil || aloneErr != nil || both.ContentType() == alone.ContentType() && slices.Equal(both.Meta, alone.Meta)
}
