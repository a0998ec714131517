package api

import (
	"context"
	"path/filepath"

	"github.com/danielgtaylor/huma/v2"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/compile"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/job"
)

// submitFile does for a browser what `thalweg submit` does before it calls the API.
func (a *API) submitFile(ctx context.Context, in *body[client.JobFile]) (*body[client.FileReceipt], error) {
	checked, warnings, err := checkFile(in.Body)
	if err != nil {
		return nil, huma.Error422UnprocessableEntity(err.Error())
	}
	submitted, err := a.submit(ctx, &body[client.Submission]{client.Submission{
		Job: checked.Encode(), DryRun: in.Body.DryRun, DropState: in.Body.DropState, Key: in.Body.Key,
	}})
	if err != nil {
		return nil, err
	}
	receipt := client.FileReceipt{Receipt: submitted.Body, Warnings: []string{}}
	for _, warning := range warnings {
		receipt.Warnings = append(receipt.Warnings, warning.String())
	}
	return &body[client.FileReceipt]{receipt}, nil
}

func checkFile(sent client.JobFile) (checked *job.Job, warnings job.Problems, err error) {
	file, err := job.Parse([]byte(sent.Text), func(name string) (string, bool) {
		value, set := sent.Variables[name]
		return value, set
	})
	if err != nil {
		return nil, nil, err
	}
	var local job.Problems
	for _, v := range file.Job.Vertices {
		if path, isText := v.Keys.Get("path").(string); v.Type == "file" && isText && !filepath.IsAbs(path) {
			local.Note(v.Path()+".path", "a relative path means nothing to an agent", "write it from the root")
		}
		if v.Type == "exec" && v.Keys.Get("files") != nil {
			local.Note(v.Path()+".files", "only the job file itself was sent", "use `thalweg submit`, which sends these too")
		}
	}
	if len(local) > 0 {
		return nil, nil, file.Locate(local)
	}
	_, warnings, err = compile.Check(file, connector.Cluster)
	return file.Job, warnings, err
}
