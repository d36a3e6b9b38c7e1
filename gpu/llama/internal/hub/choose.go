package hub

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"respool/gpu/llama/internal/gguf"
)

// splitPattern matches one part of a split model. llama.cpp is given the first,
// and finds the others beside it by name.
var splitPattern = regexp.MustCompile(`^(.*)-(\d{5})-of-(\d{5})\.gguf$`)

var quantPattern = regexp.MustCompile(`q\d|f16|f32`)

// draftPattern matches the small heads that help a model to decode speculatively. They cannot run by themselves.
var draftPattern = regexp.MustCompile(`^(eagle3|mtp|dflash|dspark)-`)

// choice is the files that make one model: either parts, with or without a
// projector, or a description and weights to convert.
type choice struct {
	parts, projector     []file
	description, weights []file
}

func choose(name Name, files []file) (choice, error) {
	var c choice
	var models, projectors []file
	for _, f := range files {
		base := strings.ToLower(path.Base(f.Path))
		split := splitPattern.FindStringSubmatch(f.Path)
		switch {
		case gguf.IsDescription(f.Path):
			c.description = append(c.description, f)
		case gguf.IsWeights(f.Path):
			c.weights = append(c.weights, f)
		case !isGGUF(base), split != nil && split[2] != "00001":
			// Not a model, or a later part of one, which partsOf finds.
		case strings.Contains(base, "mmproj"):
			projectors = append(projectors, f)
		case strings.Contains(base, "imatrix") && !quantPattern.MatchString(base):
			// Calibration data, not a model.
		case draftPattern.MatchString(base) && f.Path != name.File:
			// It is taken for a model only if the user names this very file.
		default:
			models = append(models, f)
		}
	}
	if len(models) == 0 {
		switch {
		case len(c.weights) == 0:
			return c, fmt.Errorf("it has neither GGUF nor safetensors weights; %w", gguf.ErrUnsupported)
		case name.File != "" || (name.Quant != "" && !strings.EqualFold(name.Quant, "Q8_0")):
			return c, errors.New("it has no GGUF files: name the repository alone to have its safetensors converted")
		}
		return c, nil
	}

	wanted := slices.DeleteFunc(slices.Clone(models), func(f file) bool {
		otherFile := name.File != "" && f.Path != name.File
		otherQuant := name.Quant != "" && !hasTag(f.Path, name.Quant)
		return otherFile || otherQuant
	})
	if len(wanted) == 0 {
		var paths []string
		for _, f := range models {
			paths = append(paths, f.Path)
		}
		return c, fmt.Errorf("no model in it matches; it has %s", strings.Join(paths, ", "))
	}
	// Four bits is the usual balance of size and quality.
	parts, err := partsOf(best(wanted, "Q4_K_M", "Q4_K_S", "Q5_K_M", "Q4_0", "Q6_K", "Q8_0", "MXFP4", "F16", "BF16"), files)
	c = choice{parts: parts}
	if len(projectors) > 0 {
		c.projector = []file{best(projectors, "F16", "BF16", "Q8_0")}
	}
	return c, err
}

// best returns a file with the first of the tags that any has. Of several, the
// one with the shortest name is the plain variant.
func best(files []file, tags ...string) file {
	files = slices.Clone(files)
	slices.SortStableFunc(files, func(a, b file) int { return len(a.Path) - len(b.Path) })
	for _, tag := range tags {
		if i := slices.IndexFunc(files, func(f file) bool { return hasTag(f.Path, tag) }); i >= 0 {
			return files[i]
		}
	}
	return files[0]
}

// hasTag matches whole tags only: F16 is not in BF16, nor Q6_K in Q6_K_L.
func hasTag(path, tag string) bool {
	return regexp.MustCompile(`(?i)(^|[-._/])` + regexp.QuoteMeta(tag) + `[-./]`).MatchString(path)
}

func partsOf(first file, files []file) ([]file, error) {
	parts := []file{first}
	split := splitPattern.FindStringSubmatch(first.Path)
	if split == nil {
		return parts, nil
	}
	count, _ := strconv.Atoi(split[3])
	for n := 2; n <= count; n++ {
		want := fmt.Sprintf("%s-%05d-of-%s.gguf", split[1], n, split[3])
		i := slices.IndexFunc(files, func(f file) bool { return f.Path == want })
		if i < 0 {
			return nil, fmt.Errorf("it lacks %s", want)
		}
		parts = append(parts, files[i])
	}
	return parts, nil
}
