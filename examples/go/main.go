// This program runs a question in the background, follows it across broken
// connections, and runs its tool calls.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
)

var tool = responses.ToolUnionParam{OfFunction: &responses.FunctionToolParam{
	Name:        "count_letters",
	Description: openai.String("Counts the letters of a word."),
	Parameters: openai.FunctionParameters{
		"type": "object", "properties": json.RawMessage(`{"word": {"type": "string"}}`), "required": []string{"word"},
	},
}}

func countLetters(arguments string) string {
	var call struct{ Word *string }
	if json.Unmarshal([]byte(arguments), &call) != nil || call.Word == nil {
		return `Error: the arguments must be {"word": "..."}.`
	}
	return strconv.Itoa(utf8.RuneCountInString(*call.Word))
}

// follow prints a response's text as it comes, and returns the response once it has ended.
func follow(ctx context.Context, client openai.Client, id string) (*responses.Response, error) {
	var cursor responses.ResponseGetParams
	printed := 0
	for {
		stream := client.Responses.GetStreaming(ctx, id, cursor)
		for stream.Next() {
			event := stream.Current()
			cursor.StartingAfter = openai.Int(event.SequenceNumber)
			switch event.Type {
			case "response.output_text.delta":
				fmt.Print(event.Delta)
				printed += len(event.Delta)
			case "response.completed", "response.incomplete", "response.failed":
				return &event.Response, stream.Close()
			}
		}
		if err := errors.Join(stream.Err(), stream.Close()); err != nil {
			log.Printf("[connection lost: %v]", err)
		}

		// No terminal event came, which says nothing about the response. Ask.
		time.Sleep(time.Second)
		response, err := client.Responses.Get(ctx, id, responses.ResponseGetParams{})
		if err != nil {
			return nil, err
		}
		if response.Status != responses.ResponseStatusQueued && response.Status != responses.ResponseStatusInProgress {
			fmt.Print(response.OutputText()[printed:])
			return response, nil
		}
	}
}

// runCalls returns an output for each of a response's finished tool calls.
func runCalls(response *responses.Response) (outputs responses.ResponseInputParam) {
	for _, item := range response.Output {
		if item.Type != "function_call" {
			continue
		}
		if call := item.AsFunctionCall(); call.Status == responses.ResponseFunctionToolCallStatusCompleted {
			log.Printf("[running %s %s]", call.Name, call.Arguments)
			output := responses.ResponseInputItemParamOfFunctionCallOutput(countLetters(call.Arguments))
			output.OfFunctionCallOutput.CallID = openai.String(call.CallID)
			outputs = append(outputs, output)
		} else {
			log.Printf("[not running %s: the call was cut off]", call.Name)
		}
	}
	return outputs
}

// ask returns an error unless the last response is completed.
func ask(ctx context.Context, client openai.Client, question string, tools []responses.ToolUnionParam) error {
	models, err := client.Models.List(ctx)
	if err != nil {
		return err
	}
	if len(models.Data) == 0 {
		return errors.New("the server has no model")
	}
	request := responses.ResponseNewParams{
		Model: models.Data[0].ID, Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(question)},
		Tools: tools, MaxOutputTokens: openai.Int(1000), Background: openai.Bool(true),
	}
	for range 5 {
		started, err := client.Responses.New(ctx, request)
		if err != nil {
			return err
		}
		response, err := follow(ctx, client, started.ID)
		if err != nil {
			return err
		}
		fmt.Println()

		// The status tells how it ended. The event's type does not: a cancel is a response.incomplete too.
		switch response.Status {
		case responses.ResponseStatusFailed:
			return fmt.Errorf("failed: %s", response.Error.Message)
		case responses.ResponseStatusCancelled:
			return errors.New("cancelled")
		}
		outputs := runCalls(response)
		switch {
		case len(outputs) > 0:
			request.Input = responses.ResponseNewParamsInputUnion{OfInputItemList: outputs}
			request.PreviousResponseID = openai.String(response.ID)
		case response.Status == responses.ResponseStatusIncomplete:
			return errors.New("incomplete")
		default:
			return nil
		}
	}
	return errors.New("gave up after five rounds of tool calls")
}

func main() {
	log.SetFlags(0)
	withTool := flag.Bool("tool", false, "offer the tool count_letters")
	flag.Parse()
	var tools []responses.ToolUnionParam
	if *withTool {
		tools = append(tools, tool)
	}
	client := openai.NewClient(
		option.WithBaseURL(cmp.Or(os.Getenv("RESPOOL_URL"), "http://127.0.0.1:8700/v1")),
		option.WithAPIKey(cmp.Or(os.Getenv("RESPOOL_API_KEY"), "none")),
		option.WithMaxRetries(8), // enough to wait out a restart
	)
	err := ask(context.Background(), client, cmp.Or(flag.Arg(0), "Why is the sea salty?"), tools)
	if refusal, ok := errors.AsType[*openai.Error](err); ok {
		log.Fatalf("[refused: %s]", refusal.Message)
	}
	if err != nil {
		log.Fatalf("[%v]", err)
	}
	log.Print("[completed]")
}
