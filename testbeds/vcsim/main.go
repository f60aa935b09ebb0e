// Debian ships govmomi's simulator as a library only. This is its command.
package main

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"path"
	"reflect"
	"strconv"
	"sync"

	"github.com/google/uuid"
	_ "github.com/vmware/govmomi/cns/simulator"
	_ "github.com/vmware/govmomi/pbm/simulator"
	"github.com/vmware/govmomi/simulator"
	_ "github.com/vmware/govmomi/vapi/simulator"
	"github.com/vmware/govmomi/vapi/tags"
	"github.com/vmware/govmomi/vim25/types"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// addTags goes past the API, in which each new tag costs a look at all the others.
func addTags(mux *http.ServeMux, category string, count int) {
	rest, _ := mux.Handler(&http.Request{URL: &url.URL{Path: "/rest/"}})
	all := reflect.ValueOf(rest).Elem().FieldByName("Tag").Interface().(map[string]*tags.Tag)
	for ; count > 0; count-- {
		id := fmt.Sprintf("urn:vmomi:InventoryServiceTag:%s:GLOBAL", uuid.New())
		all[id] = &tags.Tag{ID: id, Name: fmt.Sprint("tag-", len(all)), CategoryID: category}
	}
}

// Usage: vcsim PORT STATE_DIR API_VERSION
func main() {
	port, state := os.Args[1], os.Args[2]
	cert, err := tls.LoadX509KeyPair(state+"/ca.pem", state+"/key.pem")
	must(err)
	requests, err := os.Create(state + "/requests.log")
	must(err)

	model := simulator.VPX()
	model.ServiceContent.About.ApiVersion = os.Args[3]
	must(model.Create())
	// The stock VMs serve as templates, and OpenShift takes none below version 15.
	for _, vm := range simulator.Map.All("VirtualMachine") {
		vm.(*simulator.VirtualMachine).Config.Version = "vmx-15"
	}
	simulator.Map.Put(simulator.NewHeldTasks())

	service := model.Service
	service.Listen = &url.URL{Host: "127.0.0.1:" + port, User: url.UserPassword("user", "testbed")}
	service.TLS = &tls.Config{Certificates: []tls.Certificate{cert}}
	service.RegisterEndpoints = true
	service.ServeMux = http.NewServeMux()
	service.ServeMux.HandleFunc("/testbed/expire-task/", func(_ http.ResponseWriter, r *http.Request) {
		simulator.Map.Remove(types.ManagedObjectReference{Type: "Task", Value: path.Base(r.URL.Path)})
	})
	service.ServeMux.HandleFunc("/testbed/add-tags", func(_ http.ResponseWriter, r *http.Request) {
		count, _ := strconv.Atoi(r.FormValue("count"))
		addTags(service.ServeMux, r.FormValue("category"), count)
	})
	server := service.NewServer()

	// The simulator's own locks let concurrent clones race, so calls take turns. Only a long poll stands aside.
	var turn sync.Mutex
	handler := server.Config.Handler
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(requests, r.Method, r.URL)
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if !bytes.Contains(body, []byte("<WaitForUpdates")) {
			turn.Lock()
			defer turn.Unlock()
		}
		handler.ServeHTTP(w, r)
	})

	must(os.WriteFile(state+"/port", []byte(server.URL.Port()), 0o644))
	select {}
}
