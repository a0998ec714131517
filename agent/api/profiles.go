package api

import (
	"bytes"
	"context"
	"runtime/pprof"
	"time"

	"github.com/danielgtaylor/huma/v2"
)

type profileInput struct {
	Name    string `path:"name" enum:"profile,heap,allocs,goroutine,threadcreate" doc:"The one named profile is of the CPU."`
	Seconds int    `query:"seconds" default:"10" minimum:"1" maximum:"50" doc:"How long the CPU is sampled."`
	Debug   int    `query:"debug" minimum:"0" maximum:"2" doc:"Above 0, any profile but the CPU's is text."`
}

type profile struct {
	ContentType string `header:"Content-Type"`
	Body        []byte
}

// declareProfiles does without net/http/pprof. Importing that would put the profiles on the default mux, unguarded,
// in any program that is built with the SDK.
func (a *API) declareProfiles() {
	declareOwn(a, admin, "get-profile", "/debug/pprof/{name}", "Profile this agent, for `go tool pprof`", takeProfile)
}

func takeProfile(ctx context.Context, in *profileInput) (*profile, error) {
	var taken bytes.Buffer
	if in.Name != "profile" {
		err := pprof.Lookup(in.Name).WriteTo(&taken, in.Debug)
		return &profile{"application/octet-stream", taken.Bytes()}, err
	}
	if err := pprof.StartCPUProfile(&taken); err != nil {
		return nil, huma.Error409Conflict("another CPU profile is being taken; try again when it is done")
	}
	select {
	case <-time.After(time.Duration(in.Seconds) * time.Second):
	case <-ctx.Done():
	}
	pprof.StopCPUProfile()
	return &profile{"application/octet-stream", taken.Bytes()}, nil
}
