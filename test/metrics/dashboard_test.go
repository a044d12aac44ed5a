package metrics

import (
	"encoding/json"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
)

type dashboard struct {
	Templating struct {
		List []struct{ Name, Type, Query string }
	}
	Panels []struct {
		Type, Title string
		Targets     []struct{ Expr, LegendFormat string }
	}
}

var (
	// Every selector in the dashboard has braces, since it must be limited to the chosen job.
	selectorPattern = regexp.MustCompile(`(\w+)\{([^}]*)\}`)
	metricPattern   = regexp.MustCompile(`\b(?:kvd|go|process)_\w+`)
	matcherPattern  = regexp.MustCompile(`(\w+)(?:=~|!~|!=|=)"([^"]*)"`)
	groupingPattern = regexp.MustCompile(`\bby \(([^)]*)\)`)
	legendPattern   = regexp.MustCompile(`\{\{(\w+)\}\}`)
)

// checkQuery returns what a query and its legend name that is not among the series.
func (s scrape) checkQuery(query, legend string) (problems []string) {
	complain := func(format string, args ...any) { problems = append(problems, fmt.Sprintf(format, args...)) }
	labels := []string{"job", "instance"} // Prometheus adds these
	selectors := selectorPattern.FindAllStringSubmatch(query, -1)
	if len(selectors) == 0 || len(selectors) != len(metricPattern.FindAllString(query, -1)) {
		complain("each metric must be kvd's and have a selector")
	}
	for _, selector := range selectors {
		name, matchers := selector[1], selector[2]
		var served []string
		for series := range s.series {
			if metric, rest, _ := strings.Cut(series, "{"); metric == name {
				served = append(served, rest)
				for _, label := range matcherPattern.FindAllStringSubmatch(rest, -1) {
					labels = append(labels, label[1])
				}
			}
		}
		// Not every system gives the figures of a process.
		if served == nil && (runtime.GOOS == "linux" || !strings.HasPrefix(name, "process_")) {
			complain("there is no metric %s", name)
		}
		own, limited := strings.CutPrefix(matchers, `job=~"$job", instance=~"$instance"`)
		if !limited {
			complain("%s is not limited to the chosen nodes", name)
		}
		for _, matcher := range matcherPattern.FindAllStringSubmatch(own, -1) {
			for value := range strings.SplitSeq(matcher[2], "|") {
				if !slices.ContainsFunc(served, regexp.MustCompile(`\b`+matcher[1]+`="`+value+`"`).MatchString) {
					complain("no series of %s has %s=%q", name, matcher[1], value)
				}
			}
		}
		gauge := strings.Contains(s.text, "# TYPE "+name+" gauge\n")
		if rated := strings.Contains(query, "rate("+selector[0]); served != nil && rated == gauge {
			complain("%s must have its rate taken if, and only if, it is no gauge", name)
		}
	}
	for _, grouping := range groupingPattern.FindAllStringSubmatch(query, -1) {
		kept := strings.Split(grouping[1], ", ")
		for _, label := range kept {
			if !slices.Contains(labels, label) {
				complain("there is no label %s to group by", label)
			}
		}
		labels = kept
	}
	for _, label := range legendPattern.FindAllStringSubmatch(legend, -1) {
		if !slices.Contains(labels, label[1]) {
			complain("there is no label %s for the legend", label[1])
		}
	}
	return problems
}

func TestTheDashboardAsksForWhatANodeExports(t *testing.T) {
	s := scrapeEverything(t)
	var d dashboard
	if err := json.Unmarshal([]byte(read(t, "../../deploy/grafana.json")), &d); err != nil || len(d.Panels) == 0 {
		t.Fatalf("the dashboard has %d panels: %v", len(d.Panels), err)
	}
	for _, variable := range d.Templating.List {
		if _, served := s.series[metricPattern.FindString(variable.Query)]; variable.Type == "query" && !served {
			t.Errorf("the variable %s comes from no metric: %s", variable.Name, variable.Query)
		}
	}
	for _, panel := range d.Panels {
		if len(panel.Targets) == 0 && panel.Type != "row" {
			t.Errorf("%s has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			for _, problem := range s.checkQuery(target.Expr, target.LegendFormat) {
				t.Errorf("%s: %s", panel.Title, problem)
			}
		}
	}

	const chosen = `job=~"$job", instance=~"$instance"`
	for _, wrong := range []struct{ query, legend, want string }{
		{`kvd_key{` + chosen + `}`, "", "no metric"},
		{`kvd_keys`, "", "selector"},
		{`kvd_keys{}`, "", "not limited"},
		{`kvd_hedges_total{` + chosen + `}`, "", "rate"},
		{`rate(kvd_request_duration_seconds_count{` + chosen + `, op=~"get|scan"}[1m])`, "", `op="scan"`},
		{`sum by (node) (kvd_keys{` + chosen + `})`, "", "group by"},
		{`sum by (job) (kvd_keys{` + chosen + `})`, "{{instance}}", "legend"},
	} {
		if problems := s.checkQuery(wrong.query, wrong.legend); len(problems) != 1 || !strings.Contains(problems[0], wrong.want) {
			t.Errorf("the check finds %q in %s, want %q", problems, wrong.query, wrong.want)
		}
	}
}
