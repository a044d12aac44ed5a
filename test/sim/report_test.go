package sim

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/index"
	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/test/internal/workload"
	"github.com/kvd/kvd/vclock"
)

// reportKey logs a key's history and its messages.
func (w *world) reportKey(h history.History, target workload.Target) {
	var b strings.Builder
	fmt.Fprintf(&b, "the history of %s:\n", target)
	_ = h.Print(&b, target.String()) // a Builder takes everything
	b.WriteString("its messages, less those that a node sent itself or into a cut:\n")
	tr := transcript{key: object.Key{Type: target.Key.Type, Bucket: target.Key.Bucket, Name: target.Key.Name}, zero: w.journal.zero, asked: map[wire.Address]bool{}}
	for _, p := range w.net.sent() {
		header, body, err := wire.Decode(p.data)
		if text := tr.describe(header, body); err == nil && text != "" {
			fmt.Fprintf(&b, "%.6f %s>%s e%d @%x.%d %s%s\n", p.sent.Sub(tr.zero).Seconds(), p.from, p.to,
				header.Epoch, header.ReplyTo.Mailbox&0xffff, header.ReplyTo.Tag, text, fateOf(p))
		}
	}
	w.t.Logf("%s", b.String())
}

func fateOf(p packet) string {
	text := ""
	for _, d := range p.delays {
		if d > 0 || len(p.delays) > 1 {
			text += fmt.Sprintf(" (arrives %.6f later)", d.Seconds())
		}
	}
	if len(p.delays) == 0 {
		return " (lost)"
	}
	return text
}

// A transcript picks out the requests about one key, and their replies.
type transcript struct {
	key   object.Key
	zero  time.Time
	asked map[wire.Address]bool
}

// describe returns nothing for a message that does not concern the key.
func (tr *transcript) describe(h wire.Header, body wire.Message) string {
	if rows, ok := body.(*wire.Rows); ok {
		text := ""
		for _, row := range rows.Rows {
			if row.Key == tr.key {
				text += "row " + tr.copy(row.Copy) + " "
			}
		}
		return text
	}
	if h.Reply {
		if !tr.asked[h.ReplyTo] {
			return ""
		}
		return tr.reply(body)
	}
	key, text := tr.request(body)
	if key != tr.key {
		return ""
	}
	tr.asked[h.ReplyTo] = true
	return text
}

func (tr *transcript) scanned(m *wire.Scanned) string {
	text := fmt.Sprintf("scanned, cannot tell %v:", m.CannotTell)
	for _, r := range m.Rows {
		if row, err := index.Parse(r.Position); err == nil && row.Key == tr.key {
			text += fmt.Sprintf(" %q mark %x", row.Term.Value, r.Mark)
		}
	}
	return text
}

func (tr *transcript) request(body wire.Message) (object.Key, string) {
	switch m := body.(type) {
	case *wire.Read:
		return m.Key, fmt.Sprintf("read %.8s receipts=%t", m.Request, m.WantReceipts)
	case *wire.Scan:
		if bytes.Contains(m.Range.From, []byte(tr.key.Bucket)) {
			return tr.key, fmt.Sprintf("scan %.8s", m.Request)
		}
	case *wire.Inspect:
		return m.Key, "inspect"
	case *wire.Store:
		purpose := map[wire.Purpose]string{wire.WriteBack: " write-back", wire.Hint: " hint", wire.Agreed: " agreed"}[m.Purpose]
		return m.Key, fmt.Sprintf("store%s %.8s %s", purpose, m.Request, tr.copy(m.Copy))
	case *wire.Propose:
		return m.Write.Key, fmt.Sprintf("propose %.8s %s", m.Write.Sibling.Stamp.Request, tr.sibling(m.Write.Sibling))
	case *wire.PrepareKey:
		return m.Key, fmt.Sprintf("prepare %s for %.8s", tr.time(m.Ballot), m.Requests)
	case *wire.AcceptKey:
		return m.Key, "accept" + tr.slot(&m.Slot)
	case *wire.Forward:
		return m.Write.Key, fmt.Sprintf("forward %.8s %s seen %s", m.Write.Sibling.Stamp.Request, tr.sibling(m.Write.Sibling), tr.clock(m.Write.Seen))
	}
	return object.Key{}, ""
}

func (tr *transcript) reply(body wire.Message) string {
	switch m := body.(type) {
	case *wire.Found:
		if m.Same {
			return "found the same"
		}
		return fmt.Sprintf("found %s damaged=%t", tr.copy(m.Copy), m.Damaged)
	case *wire.Scanned:
		return tr.scanned(m)
	case *wire.Stored:
		return fmt.Sprintf("stored, twins %s", tr.dots(m.Twins...))
	case *wire.KeyPromise:
		return fmt.Sprintf("promise %s, retried %s", tr.copy(m.Copy), tr.time(max(m.Retried, vclock.Time(tr.zero.UnixNano()))))
	case *wire.Decision:
		return fmt.Sprintf("verdict %d, proposed=%t, refusal: %v", m.Verdict, m.Proposed, m.Refusal)
	case *wire.Answer:
		return fmt.Sprintf("answer after %d nodes, minted=%t, refusal: %v", len(m.Chain), m.Minted, m.Refusal)
	}
	return fmt.Sprint("refusal: ", body)
}

func (tr *transcript) copy(c wire.Copy) string {
	text := tr.clock(c.Object.Clock)
	if c.Object.Cut.Time != 0 {
		text += " cut " + tr.time(c.Object.Cut.Time)
	}
	for _, s := range c.Object.Siblings {
		text += " " + tr.sibling(s)
	}
	for _, r := range c.Receipts {
		text += fmt.Sprintf(" receipt %.8s%s", r.Request, tr.dots(r.Dot))
	}
	return text + tr.slot(c.Slot)
}

func (tr *transcript) slot(s *wire.Slot) string {
	if s == nil {
		return ""
	}
	return fmt.Sprintf(" {ballot %s applied=%t %s}", tr.time(s.Ballot), s.Applied, tr.copy(wire.Copy{Object: s.Object, Receipts: s.Receipts}))
}

func (tr *transcript) sibling(s object.Sibling) string {
	value := "tombstone"
	if s.Content != nil {
		value = strings.TrimSpace(string(s.Content.Value))
	}
	return fmt.Sprintf("<%s %s stamp %s lww=%t>", value, tr.dots(s.Dot), tr.time(s.Stamp.Time), s.LastWriteWins)
}

func (tr *transcript) clock(c vclock.Clock) string {
	floor, entries := c.Parts()
	if floor == 0 {
		return tr.dots(entries...)
	}
	return "floor " + tr.time(floor) + tr.dots(entries...)
}

func (tr *transcript) dots(dots ...vclock.Dot) string {
	var texts []string
	for _, d := range dots {
		if d.Time != 0 {
			texts = append(texts, fmt.Sprintf("%03x@%s", d.Actor&0xfff, tr.time(d.Time)))
		}
	}
	return fmt.Sprint(texts)
}

func (tr *transcript) time(t vclock.Time) string {
	return fmt.Sprintf("%.6f", t.Wall().Sub(tr.zero).Seconds())
}
