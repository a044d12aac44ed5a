package httpapi

// A preflistEntry is one node that takes a key's copies, in Riak's words.
type preflistEntry struct {
	Partition int    `json:"partition"`
	Node      string `json:"node"`
	Primary   bool   `json:"primary"`
}

func (c *call) getPreflist() error {
	list, err := c.request.Preflist(c.key)
	if err != nil {
		return err
	}
	entries := []preflistEntry{}
	for _, name := range list.Owners {
		entries = append(entries, preflistEntry{list.Partition, name, true})
	}
	for _, name := range list.Fallbacks {
		entries = append(entries, preflistEntry{list.Partition, name, false})
	}
	return sendJSON(c, map[string][]preflistEntry{"preflist": entries})
}
