package ingest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/storage/s3"
)

// addLocal adds a file, a named pipe, or the files below a folder.
func (files *Files) addLocal(ctx context.Context, path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", path, errors.Unwrap(err))
	}
	if !info.IsDir() {
		f := &file{name: path, path: path}
		if info.Mode().IsRegular() {
			f.size = info.Size()
		}
		files.list = append(files.list, f)
		return nil
	}
	found, err := listFolder(ctx, path, "")
	if err != nil {
		return err
	}
	return files.addListed(path, found, func(below string) *file {
		name := strings.TrimSuffix(path, "/") + "/" + below
		return &file{name: name, path: name}
	})
}

// listFolder returns the files in root whose names begin with prefix, which is empty or
// ends in a slash. It follows links, and lists a hidden folder as if it were one file.
func listFolder(ctx context.Context, root, prefix string) (found []storage.Info, err error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(root + "/" + prefix)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		name := prefix + entry.Name()
		info, err := os.Stat(root + "/" + name)
		switch {
		case err != nil && isHidden(entry.Name()): // a writer may have removed its scratch file since
		case err != nil:
			return nil, err
		case info.Mode().IsRegular(), isHidden(entry.Name()):
			found = append(found, storage.Info{Name: name, Size: info.Size()})
		case info.IsDir():
			inner, err := listFolder(ctx, root, name+"/")
			if err != nil {
				return nil, err
			}
			found = append(found, inner...)
		default:
			return nil, fmt.Errorf("%s is neither a file nor a folder", filepath.Join(root, name))
		}
	}
	return found, nil
}

// addS3 adds an object, or else the objects below a prefix.
func (files *Files) addS3(ctx context.Context, location string) error {
	bucket, key, _ := strings.Cut(strings.TrimPrefix(location, "s3://"), "/")
	store := files.buckets[bucket]
	if store == nil {
		var err error
		store, err = s3.New("s3://"+bucket, s3.Options{})
		if err != nil {
			return err
		}
		files.buckets[bucket] = store
	}
	object := func(key string) *file { return &file{name: "s3://" + bucket + "/" + key, path: key, store: store} }

	if key != "" && !strings.HasSuffix(key, "/") {
		opened, err := store.OpenLazily(ctx, key)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err == nil {
			defer opened.Close()
		}
		// Some servers answer for a prefix as for an empty object.
		if err == nil && opened.Size() > 0 {
			f := object(key)
			f.size = opened.Size()
			files.list = append(files.list, f)
			return nil
		}
		key += "/"
	}
	var found []storage.Info
	for info, err := range store.List(ctx, key, "") {
		if err != nil {
			return err
		}
		info.Name = strings.TrimPrefix(info.Name, key)
		found = append(found, info)
	}
	return files.addListed(location, found, func(below string) *file { return object(key + below) })
}

// addListed adds those of the files found below root that hold data, in the byte order of their names.
func (files *Files) addListed(root string, found []storage.Info, newFile func(below string) *file) error {
	slices.SortFunc(found, func(a, b storage.Info) int { return strings.Compare(a.Name, b.Name) })
	before := len(files.list)
	var passedOver []string
	for _, info := range found {
		parts := strings.Split(info.Name, "/")
		switch {
		case slices.Contains(parts, "_delta_log"), slices.Contains(parts, ".hoodie"):
			return fmt.Errorf("%s holds a table (%s), whose files also have the rows that were replaced or deleted: load an export of it, as from 'cowseg scan --format arrow'", root, info.Name)
		case info.Size == 0 && !slices.ContainsFunc(parts, isHidden) && !strings.HasSuffix(info.Name, "/"):
			files.empty = append(files.empty, newFile(info.Name).name)
		case info.Size == 0, strings.HasSuffix(info.Name, ".crc"):
		case slices.ContainsFunc(parts, isHidden):
			passedOver = append(passedOver, info.Name)
		default:
			f := newFile(info.Name)
			f.size = info.Size
			f.depth = len(parts) - 1
			files.list = append(files.list, f)
		}
	}
	if len(files.list) == before {
		return fmt.Errorf("there is no file to load at %s; empty files, and names that begin with . or _, do not count", root)
	}
	if len(passedOver) > 0 {
		files.notices = append(files.notices, fmt.Sprintf("%s: passed over names that begin with . or _, such as %s: %d", root, passedOver[0], len(passedOver)))
	}
	return nil
}

// isHidden reports whether a name is of the kind that writers leave beside their data,
// such as _SUCCESS. The folder of a partition is not, whatever its column is called.
func isHidden(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") && !strings.Contains(name, "=")
}
