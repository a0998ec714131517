package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/thalweg-io/thalweg/integration/lab"
)

// call makes a request of a peer, and decodes its JSON answer unless result is nil.
func call(ctx context.Context, method, url, contentType string, body io.Reader, result any) error {
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", contentType)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %.3000s", method, url, response.Status, text)
	}
	if err != nil || result == nil {
		return err
	}
	return json.Unmarshal(text, result)
}

func (f *flink) get(ctx context.Context, path string, result any) error {
	return call(ctx, http.MethodGet, f.rest+path, "application/json", nil, result)
}

func (f *flink) send(ctx context.Context, method, path string, body, result any) error {
	text, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return call(ctx, method, f.rest+path, "application/json", bytes.NewReader(text), result)
}

func (f *flink) upload(ctx context.Context) error {
	jar, err := os.ReadFile(f.kit.jobs)
	if err != nil {
		return err
	}
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	part, err := form.CreateFormFile("jarfile", "jobs.jar")
	if err != nil {
		return err
	}
	_, err = part.Write(jar)
	if err = errors.Join(err, form.Close()); err != nil {
		return err
	}
	var uploaded struct{ Filename string }
	err = call(ctx, http.MethodPost, f.rest+"/jars/upload", form.FormDataContentType(), &body, &uploaded)
	f.jar = path.Base(uploaded.Filename)
	return err
}

func (f *flink) submit(ctx context.Context, job job) error {
	var submitted struct{ JobID string }
	run := map[string]any{"entryClass": "bench.Jobs", "programArgsList": job.arguments()}
	err := f.send(ctx, http.MethodPost, "/jars/"+f.jar+"/run", run, &submitted)
	f.job = "/jobs/" + submitted.JobID
	return err
}

// awaitEnd returns the state in which the job ended.
func (f *flink) awaitEnd(ctx context.Context) (string, error) {
	var job struct{ Status string }
	err := lab.Await(ctx, "Flink's job to end", func(ctx context.Context) error {
		err := f.get(ctx, f.job+"/status", &job)
		if err == nil && !slices.Contains([]string{"FINISHED", "FAILED", "CANCELED"}, job.Status) {
			err = fmt.Errorf("it is %s", job.Status)
		}
		return err
	})
	return job.Status, err
}

func (f *flink) wait(ctx context.Context) error {
	state, err := f.awaitEnd(ctx)
	if err == nil && state != "FINISHED" {
		err = fmt.Errorf("the job ended as %s", state)
	}
	if err == nil {
		f.finished = true
	}
	return err
}

func (f *flink) remove(ctx context.Context) error {
	if !f.finished {
		if err := f.send(ctx, http.MethodPatch, f.job+"?mode=cancel", struct{}{}, nil); err != nil {
			return err
		}
		if _, err := f.awaitEnd(ctx); err != nil {
			return err
		}
	}
	f.finished = false
	return f.awaitFreeSlots(ctx)
}

func (f *flink) counts(ctx context.Context) (counts, error) {
	var job struct {
		Accumulators []struct {
			Name  string
			Value int64 `json:"value,string"`
		} `json:"user-task-accumulators"`
	}
	err := f.get(ctx, f.job+"/accumulators", &job)
	values := map[string]int64{}
	for _, accumulator := range job.Accumulators {
		values[accumulator.Name] = accumulator.Value
	}
	return counts{read: values["read"], rows: values["rows"]}, err
}

func (f *flink) commits(ctx context.Context) (count int64, copied bool, err error) {
	var checkpoints struct{ Counts struct{ Completed int64 } }
	err = f.get(ctx, f.job+"/checkpoints", &checkpoints)
	return checkpoints.Counts.Completed, true, err
}

func (f *flink) describe(ctx context.Context) string {
	var checkpoints struct {
		Counts struct{ Completed, Failed, Restored int }
	}
	if err := f.get(ctx, f.job+"/checkpoints", &checkpoints); err != nil {
		return err.Error()
	}
	return fmt.Sprintf("checkpoints %+v", checkpoints.Counts)
}

type flinkVertex struct {
	ID, Name    string
	Parallelism int
	Tasks       struct{ Running int }
}

func (v flinkVertex) keyed() bool { return strings.HasPrefix(v.Name, keyedVertex) }

// vertices returns all of a paced job's vertices, and the keyed one among them.
func (f *flink) vertices(ctx context.Context) (all []flinkVertex, keyed flinkVertex, err error) {
	var job struct{ Vertices []flinkVertex }
	if err := f.get(ctx, f.job, &job); err != nil {
		return nil, keyed, err
	}
	i := slices.IndexFunc(job.Vertices, flinkVertex.keyed)
	if i < 0 {
		return nil, keyed, fmt.Errorf("no keyed vertex among %+v", job.Vertices)
	}
	return job.Vertices, job.Vertices[i], nil
}

func (f *flink) scale(ctx context.Context, tasks int) error {
	all, keyed, err := f.vertices(ctx)
	if err != nil {
		return err
	}
	between := func(upper int) any {
		return map[string]any{"parallelism": map[string]int{"lowerBound": 1, "upperBound": upper}}
	}
	requirements := map[string]any{}
	for _, vertex := range all {
		requirements[vertex.ID] = between(1)
	}
	requirements[keyed.ID] = between(tasks)
	if err := f.send(ctx, http.MethodPut, f.job+"/resource-requirements", requirements, nil); err != nil {
		return err
	}
	return lab.Await(ctx, "Flink to rescale", func(ctx context.Context) error {
		_, keyed, err := f.vertices(ctx)
		if err == nil && (keyed.Parallelism != tasks || keyed.Tasks.Running != tasks) {
			err = fmt.Errorf("its keyed vertex is %+v", keyed)
		}
		return err
	})
}

func (f *flink) worker(ctx context.Context) (*lab.Process, error) {
	_, keyed, err := f.vertices(ctx)
	if err != nil {
		return nil, err
	}
	var vertex struct {
		Subtasks []struct {
			Worker string `json:"taskmanager-id"`
		}
	}
	if err := f.get(ctx, f.job+"/vertices/"+keyed.ID, &vertex); err != nil {
		return nil, err
	}
	for _, subtask := range vertex.Subtasks {
		if worker := f.workers[subtask.Worker]; worker != nil {
			return worker, nil
		}
	}
	return nil, fmt.Errorf("no worker runs any of %+v", vertex.Subtasks)
}
