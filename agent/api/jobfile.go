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
		Job: checked.Encode(), DryRun: in.Body.DryRun, DropState: in.Body.DropState,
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
	var relative job.Problems
	for _, v := range file.Job.Vertices {
		if path, isText := v.Keys.Get("path").(string); v.Type == "file" && isText && !filepath.IsAbs(path) {
			relative.Note(v.Path()+".path", "a relative path means nothing to an agent", "write it from the root")
		}
	}
	if len(relative) > 0 {
		return nil, nil, file.Locate(relative)
	}
	_, warnings, err = compile.Check(file, connector.Cluster)
	return file.Job, warnings, err
}
