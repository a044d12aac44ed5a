package service

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/kvd/kvd/ring"
)

// A property is one setting of a bucket or a type. Its values are literals, as in Props.
type property struct {
	// plain and named are the defaults under the default type and under any
	// other. A property without one is not reported.
	plain, named string
	// normal returns the stored form of a value, or "" if there is nothing to store.
	normal func(value string, replicas int) (string, error)
	// countsCopies says that a number may not exceed the cluster's replicas.
	countsCopies bool
}

func always(value string, normal func(string, int) (string, error)) property {
	return property{plain: value, named: value, normal: normal}
}

// quorum is a property that says how many copies must answer, and at least so many.
func quorum(value string, least int) property {
	return property{plain: value, named: value, normal: normalQuorum(least), countsCopies: true}
}

// fixed is a property that Riak reports and that kvd can honour at this value only.
func fixed(value, why string) property { return always(value, only(value, why)) }

const noPruning = "kvd trims clocks only where that is provably safe"

// schema holds every property. The default of n_val is the cluster's replicas.
var schema = map[string]property{
	"allow_mult":      {plain: "false", named: "true", normal: normalBool},
	"dvv_enabled":     {plain: "false", named: "true", normal: normalBool},
	"last_write_wins": always("false", normalBool),
	"basic_quorum":    always("false", normalBool),
	"sloppy_quorum":   always("false", normalBool),
	"notfound_ok":     always("true", normalBool),
	"r":               quorum(`"quorum"`, 1),
	"w":               quorum(`"quorum"`, 1),
	"rw":              quorum(`"quorum"`, 1),
	"dw":              quorum(`"quorum"`, 0),
	"pr":              quorum("0", 0),
	"pw":              quorum("0", 0),
	"node_confirms":   quorum("0", 0),
	"sync_on_write":   always(`"backend"`, normalSyncMode),
	"n_val":           {normal: normalCopies, countsCopies: true},
	"ttl":             {normal: normalTTL},

	ring.ChangesProp:   always("false", normalBool),
	ring.RetentionProp: always(strconv.Itoa(int(ring.DefaultRetention.Seconds())), normalRetention),

	// The path names the bucket, so one bucket's document can be put to another.
	"name": {normal: func(string, int) (string, error) { return "", nil }},

	"big_vclock":    fixed("50", noPruning),
	"small_vclock":  fixed("50", noPruning),
	"old_vclock":    fixed("86400", noPruning),
	"young_vclock":  fixed("20", noPruning),
	"precommit":     fixed("[]", "kvd has no commit hooks"),
	"postcommit":    fixed("[]", "kvd has no commit hooks"),
	"chash_keyfun":  fixed(`{"fun":"chash_std_keyfun","mod":"riak_core_util"}`, "kvd places all keys by one hash"),
	"linkfun":       fixed(`{"fun":"mapreduce_linkfun","mod":"riak_kv_wm_link_walker"}`, "kvd does not walk links"),
	"write_once":    {plain: "false", normal: only("false", "kvd has no write-once buckets")},
	"active":        {named: "true", normal: only("true", "a type is active from its creation")},
	"claimant":      {named: `"kvd"`, normal: only(`"kvd"`, "no node has a special role")},
	"consistent":    {normal: only("false", "kvd has no strongly consistent buckets")},
	"search":        {normal: only("false", "kvd has no search")},
	"search_index":  {normal: only(`"_dont_index_"`, "kvd has no search")},
	"datatype":      {normal: normalDatatype},
	"hll_precision": {normal: normalPrecision},
	"backend":       {normal: never("kvd has one storage engine")},
}

// CountsCopies reports whether the named property is a number of copies, which may not exceed the cluster's replicas.
func CountsCopies(name string) bool { return schema[name].countsCopies }

// word returns a value without its quotes: Riak takes "true" for true and "2" for 2.
func word(value string) string { return strings.Trim(value, `"`) }

func normalBool(value string, _ int) (string, error) {
	if n, err := strconv.Atoi(value); err == nil {
		return strconv.FormatBool(n > 0), nil
	}
	if text := strings.ToLower(word(value)); text == "true" || text == "false" {
		return text, nil
	}
	return "", errors.New("it must be true or false")
}

func normalQuorum(least int) func(string, int) (string, error) {
	return func(value string, replicas int) (string, error) {
		_, err := checkQuorum(word(value), least, replicas)
		if n, notNumber := strconv.Atoi(word(value)); notNumber == nil {
			return strconv.Itoa(n), err
		}
		return strconv.Quote(word(value)), err
	}
}

func normalSyncMode(value string, _ int) (string, error) {
	if !isSyncMode(word(value)) {
		return "", errors.New("it must be backend, one or all")
	}
	return strconv.Quote(word(value)), nil
}

func normalCopies(value string, replicas int) (string, error) {
	n, err := strconv.Atoi(word(value))
	if err != nil || n < 1 || n > replicas {
		return "", fmt.Errorf("it must be an integer from 1 to the cluster's %d replicas", replicas)
	}
	return strconv.Itoa(n), nil
}

// normalTTL stores "never" as 0, with which a bucket overrides its type's ttl.
func normalTTL(value string, _ int) (string, error) {
	if word(value) == "0" || word(value) == "never" {
		return "0", nil
	}
	seconds, err := strconv.ParseInt(word(value), 10, 64)
	if err != nil || seconds < 1 || TTL(seconds) > MaxTTL {
		return "", errBadTTL
	}
	return strconv.FormatInt(seconds, 10), nil
}

func normalRetention(value string, _ int) (string, error) {
	seconds, err := strconv.ParseInt(word(value), 10, 64)
	if limit := int64(ring.MaxRetention.Seconds()); err != nil || seconds < 1 || seconds > limit {
		return "", fmt.Errorf("it must be a number of seconds from 1 to %d", limit)
	}
	return strconv.FormatInt(seconds, 10), nil
}

func only(allowed, why string) func(string, int) (string, error) {
	return func(value string, _ int) (string, error) {
		if value != allowed {
			return "", fmt.Errorf("%s, so it can only be %s", why, allowed)
		}
		return "", nil
	}
}

func never(why string) func(string, int) (string, error) {
	return func(string, int) (string, error) { return "", errors.New(why) }
}
