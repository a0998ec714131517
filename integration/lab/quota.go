package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// CgroupRoot is where Linux mounts control groups.
const CgroupRoot = "/sys/fs/cgroup"

// Quota is a control group that caps the CPU time of its processes. A process that has spent its share of a period
// stands still until the next. It may save up one share, so that a moment's work, such as a commit, does not stop it.
type Quota struct {
	unified bool     // version 2
	dirs    []string // the first holds the limit
	period  time.Duration
}

// NewQuota makes a group under root, which is the folder of version 1's controllers, or a group of version 2 whose
// children have the cpu controller. The caller removes it.
func NewQuota(root string, cores float64, period time.Duration) (*Quota, error) {
	_, err := os.Stat(filepath.Join(root, "cgroup.controllers"))
	q := &Quota{unified: err == nil, period: period}
	if err := q.make(root, cores); err != nil {
		return nil, errors.Join(fmt.Errorf("capping CPU needs Linux 5.14, and the right to make groups in %s: %w", root, err), q.Remove())
	}
	return q, nil
}

func (q *Quota) make(root string, cores float64) error {
	parent := root
	if !q.unified {
		parent = filepath.Join(root, "cpu")
	}
	dir, err := os.MkdirTemp(parent, "thalweg-lab-")
	if err != nil {
		return err
	}
	if q.dirs = []string{dir}; !q.unified {
		// An agent reads its use from the group of the same name in cpuacct, which may be mounted together with cpu.
		accounts := filepath.Join(root, "cpuacct", filepath.Base(dir))
		if err := os.Mkdir(accounts, 0o700); err == nil {
			q.dirs = append(q.dirs, accounts)
		} else if !errors.Is(err, os.ErrExist) {
			return err
		}
		if err := q.write("cpu.cfs_period_us", strconv.FormatInt(q.period.Microseconds(), 10)); err != nil {
			return err
		}
	}
	return q.Set(cores)
}

// Set changes the cap. The kernel takes no less than a millisecond in each period.
func (q *Quota) Set(cores float64) error {
	share := int64(cores * float64(q.period.Microseconds()))
	burst, file, limit := "cpu.cfs_burst_us", "cpu.cfs_quota_us", fmt.Sprint(share)
	if q.unified {
		burst, file, limit = "cpu.max.burst", "cpu.max", fmt.Sprint(share, q.period.Microseconds())
	}
	// The burst may at no time exceed the share.
	return errors.Join(q.write(burst, "0"), q.write(file, limit), q.write(burst, fmt.Sprint(share)))
}

// Pauses counts the periods so far in which the group's processes had to stand still.
func (q *Quota) Pauses() (int, error) {
	text, err := os.ReadFile(filepath.Join(q.dirs[0], "cpu.stat"))
	if err != nil {
		return 0, err
	}
	var pauses int
	_, after, _ := strings.Cut(string(text), "nr_throttled")
	_, err = fmt.Sscan(after, &pauses)
	return pauses, err
}

func (q *Quota) write(file, text string) error {
	return os.WriteFile(filepath.Join(q.dirs[0], file), []byte(text), 0o600)
}

// Remove deletes the group, whose processes must have ended.
func (q *Quota) Remove() (err error) {
	for _, dir := range q.dirs {
		err = errors.Join(err, os.Remove(dir))
	}
	return err
}

// prefix makes a command enter the group before it starts.
func (q *Quota) prefix() (argv []string) {
	if q == nil {
		return nil
	}
	for _, dir := range q.dirs {
		argv = append(argv, "sh", "-c", `echo $$ > "$0" && exec "$@"`, filepath.Join(dir, "cgroup.procs"))
	}
	return argv
}
