// Goroutines that encode, decode and sort, with the collector at work beside them.
package main

import (
	"encoding/json"
	"sort"
	"strconv"
	"sync"
)

type record struct {
	Name   string
	Values []int
}

func work(group *sync.WaitGroup) {
	defer group.Done()
	for round := 0; round < 25; round++ {
		var records []record
		for index := 0; index < 10000; index++ {
			records = append(records, record{strconv.Itoa(index * 7919 % 10007), []int{index, round}})
		}
		text, _ := json.Marshal(records)
		if json.Unmarshal(text, &records) == nil {
			sort.Slice(records, func(a, b int) bool { return records[a].Name < records[b].Name })
		}
	}
}

func main() {
	var group sync.WaitGroup
	for index := 0; index < 4; index++ {
		group.Add(1)
		go work(&group)
	}
	group.Wait()
}
