package httpapi

import (
	"bytes"
	"net/http"
	"runtime/pprof" // net/http/pprof would add its routes to an embedding program's DefaultServeMux
	"strconv"
	"time"

	"github.com/kvd/kvd/internal/base/mediatype"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/service"
)

const (
	// cpuProfile is the name under which Go's tools look for it.
	cpuProfile            = "profile"
	defaultProfileSeconds = 30
)

func (c *call) listProfiles() error {
	names := cpuProfile + "\n"
	for _, p := range pprof.Profiles() {
		names += p.Name() + "\n"
	}
	c.send(http.StatusOK, plainText, []byte(names))
	return nil
}

func (c *call) profile() error {
	if c.names["name"] == cpuProfile {
		return c.profileCPU()
	}
	p := pprof.Lookup(c.names["name"])
	if p == nil {
		return refuse(http.StatusNotFound, "there is no profile %.40q; /debug/pprof/ lists them", c.names["name"])
	}
	if c.query.Has("seconds") {
		return badRequest("only the CPU profile takes the parameter seconds; compare two others with go tool pprof -diff_base")
	}
	debug, err := c.intParam("debug", 0, 0, 2)
	if err != nil {
		return err
	}
	var out bytes.Buffer
	if err := p.WriteTo(&out, debug); err != nil {
		return err
	}
	contentType := mediatype.Default
	if debug > 0 {
		contentType = plainText
	}
	c.send(http.StatusOK, contentType, out.Bytes())
	return nil
}

func (c *call) profileCPU() error {
	seconds, err := c.intParam("seconds", defaultProfileSeconds, 1, int(service.MaxTimeout/time.Second))
	if err != nil {
		return err
	}
	var out bytes.Buffer
	if err := pprof.StartCPUProfile(&out); err != nil {
		return refuse(http.StatusConflict, "cannot start a CPU profile: %v", err)
	}
	tasks.Sleep(c.r.Context(), time.Duration(seconds)*time.Second, nil)
	pprof.StopCPUProfile()
	c.send(http.StatusOK, mediatype.Default, out.Bytes())
	return nil
}

func (c *call) intParam(name string, otherwise, least, most int) (int, error) {
	text, ok := c.param(name)
	if !ok {
		return otherwise, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, badRequest("the parameter %s is %.40q; it must be from %d to %d", name, text, least, most)
	}
	return n, nil
}
