package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/bench/rig"
)

func printHead(titles ...string) {
	fmt.Println()
	printRow(titles...)
	fmt.Println("|" + strings.Repeat("---|", len(titles)))
}

func printRow(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

// number keeps three digits.
func number(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	if rounded >= 1000 {
		return commas(int(rounded))
	}
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func commas(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", commas(n/1000), n%1000)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// spread gives the median and the range.
func spread(values []float64) string {
	if len(values) == 0 {
		return "FAILED"
	}
	least, most := number(slices.Min(values)), number(slices.Max(values))
	if least == most {
		return least
	}
	return fmt.Sprintf("%s (%s to %s)", number(median(values)), least, most)
}

// describeMachine says what the figures are measured on. It refuses a folder where a sync costs nothing.
func describeMachine(paths rig.Paths) (string, error) {
	var (
		disk   unix.Statfs_t
		kernel unix.Utsname
		system unix.Sysinfo_t
	)
	if err := unix.Statfs(paths.Data, &disk); err != nil {
		return "", err
	}
	if disk.Type == unix.TMPFS_MAGIC {
		return "", fmt.Errorf("%s is in memory: give -data a folder on a disk", paths.Data)
	}
	sync, err := syncTime(paths.Data)
	if err != nil {
		return "", err
	}
	_, _ = unix.Uname(&kernel), unix.Sysinfo(&system) // neither can fail
	processors, _ := os.ReadFile("/proc/cpuinfo")
	model := runtime.GOARCH
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(processors); match != nil {
		model = string(match[1])
	}
	return fmt.Sprintf("%d cores (%s) shared by all processes, %.0f GiB, Linux %s, %s ms to append and sync 4 KiB; load average %.1f at the start. %s, %s.",
		runtime.NumCPU(), model, float64(system.Totalram)*float64(system.Unit)/(1<<30), unix.ByteSliceToString(kernel.Release[:]),
		number(sync), float64(system.Loads[0])/(1<<unix.SI_LOAD_SHIFT), runtime.Version(), versions()), nil
}

// syncTime returns the median, in milliseconds.
func syncTime(dir string) (float64, error) {
	file, err := os.CreateTemp(dir, "")
	if err != nil {
		return 0, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	times := timed(200, 0, func(int) {
		if err == nil {
			_, err = file.Write(make([]byte, 4096))
		}
		if err == nil {
			err = unix.Fdatasync(int(file.Fd()))
		}
	})
	return times.Quantile(.5).Seconds() * 1e3, err
}

// versions names those of the programs on PATH whose versions the project does not fix.
func versions() string {
	var found []string
	for _, program := range []string{"valkey-server", "node", "nginx"} {
		output, _ := exec.Command(program, "-v").CombinedOutput() // -wide needs only the first
		if version := regexp.MustCompile(`\d+\.\d+\.\d+`).Find(output); version != nil {
			found = append(found, program+" "+string(version))
		}
	}
	return strings.Join(found, ", ")
}
